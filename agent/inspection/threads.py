"""Slow work beside the loop."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


def in_background(work: Callable[[], T]) -> Future[T]:
    """Unlike an executor's, its thread does not hold up the exit: an engine can take minutes to build."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="loading", daemon=True).start()
    return outcome


@contextmanager
def alongside(name: str, work: Callable[[threading.Event], None], wait_s: float | None = None) -> Iterator[None]:
    """Run `work` on a thread for as long as the block lasts. It is to return once its event is set."""
    done = threading.Event()
    thread = threading.Thread(target=work, args=(done,), name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(wait_s)
