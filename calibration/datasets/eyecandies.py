"""The Eyecandies layout: every file of a split in one data/ folder, named N_what."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from depthgate.models.camera.lens import Lens
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame

from ..samples import GOOD
from .depth import read_depth
from .images import read_colour, read_mask

COLOUR = "_image_4.png"  # the lighting that the papers use, of six
DEPTH, DEPTH_RANGE, MASK = "_depth.png", "_info_depth.yaml", "_mask.png"
KINDS = ("bumps", "colors", "dents", "normals")
FOCAL_PX_AT_512 = 711.11
MM_PER_UNIT = 100.0  # a sweet is rendered about a metre long; the papers shrink the scene tenfold too
LARGEST_LEVEL = 65535  # stands for the far end of a depth file's range


@dataclass(frozen=True)
class EyecandiesSample:
    folder: Path
    name: str

    def file(self, ending: str) -> Path:
        return self.folder / f"{self.name}{ending}"

    def read(self) -> Frame:
        colour, levels = read_colour(self.file(COLOUR)), read_depth(self.file(DEPTH))
        height, width = levels.shape
        if colour.shape[:2] != levels.shape:
            raise InputError(f"{self.file(DEPTH)}: is {width}x{height}, unlike {self.file(COLOUR).name}")
        near, far = self._depth_range()
        depth_mm = (levels * ((far - near) / LARGEST_LEVEL) + near) * MM_PER_UNIT
        focal = FOCAL_PX_AT_512 * width / 512
        lens = Lens(width, height, focal, focal, width / 2, height / 2)
        return Frame(colour, depth_mm.astype(np.float32), lens, name=self.name, origin=str(self.file(COLOUR)))

    def kind(self) -> str:
        """Read from the masks: there is one for all defects, and one for each kind."""
        if not read_mask(self.file(MASK)).any():
            return GOOD
        masks = {kind: self.file(f"_{kind}{MASK}") for kind in KINDS}
        kinds = [kind for kind, path in masks.items() if path.exists() and read_mask(path).any()]
        if len(kinds) > 1:
            return "combined"
        return kinds[0] if kinds else "defect"

    def _depth_range(self) -> tuple[float, float]:
        path = self.file(DEPTH_RANGE)
        try:
            limits = yaml.safe_load(path.read_bytes())["normalization"]
            return float(limits["min"]), float(limits["max"])
        except OSError as error:
            raise InputError(f"{path}: cannot be read: {error.strerror}") from None
        except (yaml.YAMLError, LookupError, TypeError, ValueError):
            raise InputError(f"{path}: needs the numbers normalization.min and normalization.max") from None


def eyecandies_samples(files: Sequence[Path]) -> list[EyecandiesSample]:
    """From the files of one folder; none when it has another layout."""
    if not any(file.name.endswith(DEPTH_RANGE) for file in files):
        return []
    names = [file.name.removesuffix(end) for file in files for end in (COLOUR, DEPTH) if file.name.endswith(end)]
    return [EyecandiesSample(files[0].parent, name) for name in dict.fromkeys(names)]
