"""Keeping a capture or a fit from slowing the station beside it."""

import os
from contextlib import suppress
from pathlib import Path

from ..config.camera import CameraSettings

NICENESS = 10


def lower() -> None:
    """Lower the priority of every thread of this process. It cannot be raised again."""
    for thread in _thread_ids():
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, thread, max(NICENESS, os.getpriority(os.PRIO_PROCESS, thread)))


def lower_to_idle(camera: CameraSettings) -> None:
    """Leave this process only the processor time that nothing else wants."""
    lower()
    if not camera.paced:  # such a station leaves no time unused, and has no deadlines to miss
        return
    for thread in _thread_ids():
        with suppress(OSError):
            os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))


def _thread_ids() -> list[int]:
    return [int(task.name) for task in Path("/proc/self/task").iterdir()]
