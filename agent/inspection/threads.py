"""Running slow work beside the inspection, without taking the processor from a verdict."""

import os
import queue
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import TypeVar

T = TypeVar("T")

YIELD_S = 0.005  # long enough for a verdict to reach the network
BACKGROUND_NICENESS = 5


def in_background(name: str, work: Callable[[], T]) -> Future[T]:
    """Unlike an executor's, this thread does not hold up the exit: an engine can take minutes to build."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return outcome


@contextmanager
def running(name: str, work: Callable[[threading.Event], None], join_s: float | None = None) -> Iterator[None]:
    """Run `work` on a thread for as long as the block lasts. It must return once its event is set."""
    done = threading.Event()
    thread = threading.Thread(target=work, args=(done,), name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(join_s)


def lower_thread_priority() -> None:
    with suppress(OSError):
        os.nice(BACKGROUND_NICENESS)  # on Linux, this affects the calling thread alone


class YieldingQueue(queue.Queue[T]):
    """A reader that is woken by a new item pauses first, because the verdict that caused it is still being sent."""

    def get(self, block: bool = True, timeout: float | None = None) -> T:
        had_to_wait = self.empty()
        item = super().get(block, timeout)
        if had_to_wait:
            time.sleep(YIELD_S)
        return item
