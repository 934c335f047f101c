"""Frames on disk, as people and the public data sets keep them.

`folder` and `pairing` find each frame's files by the words in `names`, and `frames` reads them. `trees` and `walk` tell
good parts from bad. Either way the result is an `inventory`, which gives the frames and says what was found.
"""

from collections.abc import Sequence
from pathlib import Path

from depthgate.models.frame import Frame

from ..samples import GOOD, Case, Samples
from .frames import write_frame
from .inventory import frames_inventory
from .listing import Unlisted
from .trees import cases_inventory, categories, samples_inventory
from .walk import BAD_PARTS, EMPTY_BELT, GOOD_PARTS

__all__ = ["GOOD", "Case", "categories", "read_cases", "read_frames", "read_samples", "write_frame"]


def read_frames(path: Path) -> Sequence[Frame]:
    """The frames of a folder in name order, or of one picture file. Each is decoded when it is asked for."""
    return frames_inventory(path).frames()


def read_samples(root: Path) -> Samples:
    """The good, empty and bad frames of a tree or of a plain frames folder. No file under test/ is opened."""
    found = samples_inventory(root)
    return Samples(found.frames(GOOD_PARTS), found.frames(EMPTY_BELT), Unlisted(lambda: found.cases(BAD_PARTS).readers))


def read_cases(root: Path) -> Sequence[Case]:
    """The test/ frames of a tree, good and bad folders side by side, or a frames folder taken as good parts."""
    return cases_inventory(root).cases()
