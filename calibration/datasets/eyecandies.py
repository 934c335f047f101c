"""The Eyecandies layout: every file of a split in one data/ folder, named N_what."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from depthgate.models.camera.lens import Lens
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame

from .images import read_colour, read_depth, read_mask
from .listing import entries, subfolder

COLOUR, DEPTH = "_image_4.png", "_depth.png"  # the lighting that the papers use, of six
KINDS = ("bumps", "colors", "dents", "normals")
FOCAL_PX_AT_512 = 711.11
MM_PER_UNIT = 100.0  # a sweet is rendered about a metre long; the papers shrink the scene tenfold too


@dataclass(frozen=True)
class Candy:
    """The files of one sample."""

    folder: Path
    name: str

    def file(self, ending: str) -> Path:
        return self.folder / f"{self.name}{ending}"

    def read(self) -> Frame:
        colour, levels = read_colour(self.file(COLOUR)), read_depth(self.file(DEPTH))
        height, width = levels.shape
        if colour.shape[:2] != levels.shape:
            raise InputError(f"{self.file(DEPTH)}: is {width}x{height}, unlike {self.file(COLOUR).name}")
        near, far = self._range()
        depth_mm = (levels * ((far - near) / 65535) + near) * MM_PER_UNIT
        focal = FOCAL_PX_AT_512 * width / 512
        lens = Lens(width, height, focal, focal, width / 2, height / 2)
        return Frame(colour, depth_mm.astype(np.float32), lens, name=self.name, origin=str(self.file(COLOUR)))

    def kind(self) -> str:
        """Read from the masks: there is one for all defects, and one for each kind."""
        if not read_mask(self.file("_mask.png")).any():
            return "good"
        masks = {kind: self.file(f"_{kind}_mask.png") for kind in KINDS}
        kinds = [kind for kind, path in masks.items() if path.exists() and read_mask(path).any()]
        return "combined" if len(kinds) > 1 else next(iter(kinds), "defect")

    def _range(self) -> tuple[float, float]:
        path = self.file("_info_depth.yaml")
        try:
            limits = yaml.safe_load(path.read_bytes())["normalization"]
            return float(limits["min"]), float(limits["max"])
        except OSError as error:
            raise InputError(f"{path}: cannot be read: {error.strerror}") from None
        except (yaml.YAMLError, LookupError, TypeError, ValueError):
            raise InputError(f"{path}: needs the numbers normalization.min and normalization.max") from None


def candies(folder: Path) -> list[Candy]:
    """The samples of a split or of its data/ folder; none when this is another layout."""
    folder = subfolder(folder, "data") or folder
    files = [path.name for path in entries(folder)]
    if not any(file.endswith("_info_depth.yaml") for file in files):
        return []
    names = (file.removesuffix(ending) for file in files for ending in (COLOUR, DEPTH) if file.endswith(ending))
    return [Candy(folder, name) for name in dict.fromkeys(names)]
