"""The bank's features: their names, and the classic ones, which describe each 8x8 patch of the height."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec

import cv2
import numpy as np

from ...arrays import Array
from ...errors import InputError

PATCH = 8  # pixels
SIFT_STEP, SIFT_BIN = 4, 4  # pixels
FPFH_POINTS, FOR_NORMAL, FOR_HISTOGRAM = 3, 30, 100  # along a patch's side, and neighbours


@dataclass(frozen=True, eq=False)
class Heights:
    level: Array  # (H, W) float32; good parts lie between 0 and 1
    span_px: float  # from 0 to 1
    patches: Array  # the indices of those to describe

    def squares(self, picture: Array) -> Array:
        """A picture (h, w, ...) of the same view at any scale -> (patches, its pixels in one, ...)."""
        rows, columns = (side // PATCH for side in self.level.shape)
        side, rest = len(picture) // rows, picture.shape[2:]
        cut = picture.reshape(rows, side, columns, side, *rest)[self.patches // columns, :, self.patches % columns]
        return np.asarray(cut.reshape(len(self.patches), -1, *rest))


def raw(heights: Heights) -> Array:
    return heights.squares(heights.level)


def hog(heights: Heights) -> Array:
    from skimage.feature import hog as oriented

    blocks = oriented(heights.level, 8, (PATCH, PATCH), (1, 1), feature_vector=False)
    return heights.squares(blocks[:, :, 0, 0])[:, 0]


def sift(heights: Heights) -> Array:
    """Upright RootSIFT. OpenCV takes only 8 bits."""
    grey = np.rint(np.clip(heights.level, 0, 1) * 255).astype(np.uint8)
    grid = np.mgrid[: len(grey) : SIFT_STEP, : grey.shape[1] : SIFT_STEP]
    places = heights.squares(np.moveaxis(grid, 0, 2) + SIFT_STEP // 2)
    size = SIFT_BIN / 1.5  # OpenCV makes a bin 1.5 times a keypoint's size
    keypoints = [cv2.KeyPoint(x, y, size, 0) for y, x in places.reshape(-1, 2).tolist()]
    counts = np.asarray(cv2.SIFT.create().compute(grey, keypoints)[1]).reshape(len(places), -1, 128)
    return np.asarray(np.sqrt(counts / np.maximum(counts.sum(2, keepdims=True), 1)).mean(1))


def fpfh(heights: Heights) -> Array:
    from .fpfh import fpfh as histograms

    scale = FPFH_POINTS / PATCH
    height = cv2.resize(heights.level, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) * heights.span_px * scale
    points = heights.squares(np.dstack([*np.indices(height.shape), height]))
    described = histograms(points.reshape(-1, 3), FOR_NORMAL, FOR_HISTOGRAM)
    return np.asarray(described.reshape(*points.shape[:2], -1).mean(1))


@dataclass(frozen=True)
class Feature:
    width: int
    reads: str = "depth"
    describe: Callable[[Heights], Array] | None = None  # gives (patches, width); None where the graph does it
    library: str | None = None  # of the extra


# In the order of a patch's columns.
FEATURES = {
    "inet": Feature(1536, "colour"),
    "inet-depth": Feature(1536),
    "raw": Feature(PATCH * PATCH, describe=raw),
    "hog": Feature(8, describe=hog, library="skimage"),
    "sift": Feature(128, describe=sift),
    "fpfh": Feature(33, describe=fpfh, library="scipy"),
}


def features_named(text: str) -> tuple[str, ...]:
    """From what was typed, in any case, spacing and order."""
    names = {name.strip() for name in text.lower().replace("_", "-").split("+")}
    if unknown := sorted(names - FEATURES.keys()):
        choices = ", ".join(FEATURES)
        raise InputError(f"--features: {unknown[0]!r} is not a feature of bank; join any of {choices} with +")
    return usable(tuple(name for name in FEATURES if name in names))


def features_for(text: str | None, colour: bool, depth: bool) -> tuple[str, ...]:
    """Those asked for, or else the paper's best that these modalities allow."""
    names = features_named("+".join(["inet"] * colour + ["fpfh"] * depth) if text is None else text)
    for name in names:
        if not {"colour": colour, "depth": depth}[reads := FEATURES[name].reads]:
            raise InputError(f"--features: {name} needs {reads}, and these frames are inspected without it")
    return names


def usable(names: tuple[str, ...]) -> tuple[str, ...]:
    """The same names, if this installation can compute them all."""
    for name in names:
        if name not in FEATURES:
            raise InputError(f"bank: the feature {name!r} needs a newer depthgate")
        if (library := FEATURES[name].library) and not find_spec(library):
            raise InputError(f"bank: {name} needs its extra; in the checkout, run: pip install '.[bank]'")
    return names
