"""Keeps glibc from holding on to the weights of recipes that no longer serve."""

import ctypes
from contextlib import suppress

M_ARENA_MAX = -8  # mallopt(3)


def share_one_heap() -> None:
    """Each load has threads of its own, and the end of a thread's own arena is never trimmed."""
    with suppress(AttributeError):
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


def trim_heap() -> None:
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
