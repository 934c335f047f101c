"""Frames on disk, in our own layout and in those of the public data sets."""

from collections.abc import Sequence
from pathlib import Path

from depthgate.models.errors import InputError
from depthgate.models.frame import Frame

from ..samples import GOOD, Case
from .frames import frame_at, frames_in, write_frame
from .trees import categories, read_cases, read_samples

__all__ = ["GOOD", "Case", "categories", "read_cases", "read_frames", "read_samples", "write_frame"]


def read_frames(path: Path) -> Sequence[Frame]:
    """The frames of a folder in name order, or of one picture file. Each is decoded when it is asked for."""
    if not path.exists():
        raise InputError(f"{path}: does not exist")
    frames = frames_in(path) if path.is_dir() else frame_at(path)
    if not frames:
        raise InputError(f"{path}: holds no frames; expected rgb/, depth/, xyz/ or pictures")
    return frames
