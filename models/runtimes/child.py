"""Calls a function in a low-priority process, so that its imports, memory and crashes stay out of the station."""

import logging
import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Sequence

from ..errors import first_line

log = logging.getLogger(__name__)

NICENESS = 10
# The parent's import path replaces the child's, in which the working folder would come first.
_START = f"import os, sys; os.nice({NICENESS}); sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


def call_in_child(function: Callable[..., bytes], *arguments: object, pass_fds: Sequence[int] = ()) -> bytes:
    """Everything travels by pipe, so a full disk is no obstacle. A failure is a RuntimeError of one line."""
    # Nothing is written to this pipe. The child exits when it closes, which it does even after kill -9.
    read_end, write_end = os.pipe()
    try:
        request = pickle.dumps((read_end, function, arguments))
        command = [sys.executable, "-c", _START, *sys.path]
        child = subprocess.run(command, input=request, capture_output=True, pass_fds=[read_end, *pass_fds])
    finally:
        os.close(read_end)
        os.close(write_end)
    status = child.returncode
    stderr = child.stderr.decode(errors="replace")
    log.debug("The child process said: %s", stderr)
    if status < 0:
        raise RuntimeError(f"the child process was ended by signal {-status}")
    if status:
        last_line = stderr.strip().rpartition("\n")[2]
        raise RuntimeError(last_line or f"the child process ended with status {status}")
    return child.stdout


def serve() -> None:
    """The child's side."""
    answer = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what libraries print must not mix with the answer
    try:
        read_end, function, arguments = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_exit_with_parent, args=[read_end], daemon=True).start()
        with answer:
            answer.write(function(*arguments))
    except Exception as error:
        print(traceback.format_exc(), first_line(error), sep="\n", file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)  # unloading torch would take most of a second


def _exit_with_parent(read_end: int) -> None:
    os.read(read_end, 1)  # returns when the parent's end closes
    os._exit(1)
