"""The layouts of KolektorSDD2 and DAGM: good and defective pictures in one folder, told apart by their masks."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame

from ..samples import Case
from .images import read_colour, read_mask
from .listing import pictures, subfolder

DEFECT = "defect"
KOLEKTOR_SIZE = 232, 640  # its pictures each have a size of their own, and its authors bring them to this one
KOLEKTOR_STRAY = " (copy)"  # the download holds one picture and its mask twice


@dataclass(frozen=True)
class Shot:
    """The files of one sample."""

    picture: Path
    mask: Path | None
    size: tuple[int, int] | None = None  # to bring it to, if it is about that large

    def read(self) -> Frame:
        return self._frame(read_colour(self.picture))

    def is_good(self) -> bool:
        return self.mask is None or not read_mask(self.mask).any()

    def case(self) -> Case:
        if self.mask is None or not (mask := read_mask(self.mask)).any():
            return Case(self.read())
        colour = read_colour(self.picture)
        if mask.shape != colour.shape[:2]:
            raise InputError(f"{self.mask}: is {mask.shape[1]}x{mask.shape[0]}, unlike its frame {self.picture}")
        return Case(self._frame(colour), DEFECT, self._sized(mask.astype(np.float32)) >= 0.5)

    def _frame(self, colour: Array) -> Frame:
        return Frame(self._sized(colour), name=self.picture.stem, origin=str(self.picture))

    def _sized(self, pixels: Array) -> Array:
        near = self.size and np.allclose(pixels.shape[1::-1], self.size, rtol=0.25)
        return cv2.resize(pixels, self.size) if near else pixels


def shots(folder: Path | None) -> list[Shot]:
    """The samples of a split; none when this is another layout."""
    files = pictures(folder)
    if any(f"{name}_GT" in files for name in files):
        names = [name for name in files if not name.endswith(("_GT", KOLEKTOR_STRAY))]
        if lone := next((name for name in names if f"{name}_GT" not in files), None):
            raise InputError(f"{files[lone]}: has no mask {lone}_GT.png beside it, as the other pictures have")
        return [Shot(files[name], files[f"{name}_GT"], KOLEKTOR_SIZE) for name in names]
    masks = pictures(subfolder(folder, "label")) if files else {}
    if any(f"{name}_label" in masks for name in files):
        return [Shot(file, masks.get(f"{name}_label")) for name, file in files.items()]
    return []
