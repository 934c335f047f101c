"""The bank's features: their names, and the classic ones, which describe each 8x8 patch of the height."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.util import find_spec

import cv2
import numpy as np

from ...arrays import Array
from ...errors import InputError

PATCH_PX = 8
HOG_BINS = 8
SIFT_STEP_PX, SIFT_BIN_PX, SIFT_WIDTH = 4, 4, 128
FPFH_POINTS = 3  # along a patch's side; the cloud is thinned to this, which bounds the time
NORMAL_NEIGHBOURS, HISTOGRAM_NEIGHBOURS = 30, 100  # of each point


@dataclass(frozen=True, eq=False)
class Heights:
    level: Array  # (H, W) float32; good parts lie between 0 and 1
    span_px: float  # the height from level 0 to level 1
    patches: Array  # the indices of those to describe

    def by_patch(self, picture: Array) -> Array:
        """A picture (h, w, ...) of the same view at any scale -> (patches, its pixels in one, ...)."""
        rows, columns = (side // PATCH_PX for side in self.level.shape)
        side = len(picture) // rows
        channels = picture.shape[2:]
        row, column = np.divmod(self.patches, columns)
        squares = picture.reshape(rows, side, columns, side, *channels)[row, :, column]
        return np.asarray(squares.reshape(len(self.patches), -1, *channels))


def raw(heights: Heights) -> Array:
    return heights.by_patch(heights.level)


def hog(heights: Heights) -> Array:
    from skimage.feature import hog as histogram_of_gradients

    blocks = histogram_of_gradients(heights.level, HOG_BINS, (PATCH_PX, PATCH_PX), (1, 1), feature_vector=False)
    return heights.by_patch(blocks[:, :, 0, 0])[:, 0]


def sift(heights: Heights) -> Array:
    """Upright RootSIFT. OpenCV takes only 8 bits."""
    grey = np.rint(np.clip(heights.level, 0, 1) * 255).astype(np.uint8)
    grid = np.mgrid[: len(grey) : SIFT_STEP_PX, : grey.shape[1] : SIFT_STEP_PX]
    places = heights.by_patch(np.moveaxis(grid, 0, 2) + SIFT_STEP_PX // 2)
    size = SIFT_BIN_PX / 1.5  # OpenCV makes a bin 1.5 times a keypoint's size
    keypoints = [cv2.KeyPoint(x, y, size, 0) for y, x in places.reshape(-1, 2).tolist()]
    _, descriptors = cv2.SIFT.create().compute(grey, keypoints)
    counts = np.asarray(descriptors).reshape(len(places), -1, SIFT_WIDTH)
    shares = counts / np.maximum(counts.sum(2, keepdims=True), 1)
    return np.asarray(np.sqrt(shares).mean(1))


def fpfh(heights: Heights) -> Array:
    from .fpfh import fpfh as histograms

    scale = FPFH_POINTS / PATCH_PX
    level = cv2.resize(heights.level, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    height = level * heights.span_px * scale  # in units of the points' spacing
    points = heights.by_patch(np.dstack([*np.indices(height.shape), height]))
    described = histograms(points.reshape(-1, 3), NORMAL_NEIGHBOURS, HISTOGRAM_NEIGHBOURS)
    return np.asarray(described.reshape(*points.shape[:2], -1).mean(1))


@dataclass(frozen=True)
class Feature:
    width: int
    reads: str = "depth"
    describe: Callable[[Heights], Array] | None = None  # gives (patches, width); None where the graph does it
    library: str | None = None  # that it needs, from the `bank` extra


# In the order of a patch's columns.
FEATURES = {
    "inet": Feature(1536, "colour"),
    "inet-depth": Feature(1536),
    "raw": Feature(PATCH_PX * PATCH_PX, describe=raw),
    "hog": Feature(HOG_BINS, describe=hog, library="skimage"),
    "sift": Feature(SIFT_WIDTH, describe=sift),
    "fpfh": Feature(33, describe=fpfh, library="scipy"),
}


def features_named(text: str) -> tuple[str, ...]:
    """From the text of --features, in any case, spacing and order."""
    names = {name.strip() for name in text.lower().replace("_", "-").split("+")}
    if unknown := sorted(names - FEATURES.keys()):
        choices = ", ".join(FEATURES)
        raise InputError(f"--features: {unknown[0]!r} is not a feature of bank; join any of {choices} with +")
    ordered = tuple(name for name in FEATURES if name in names)
    require_available(ordered)
    return ordered


def features_for(text: str | None, colour: bool, depth: bool) -> tuple[str, ...]:
    """Those asked for, or else the paper's best that these modalities allow."""
    is_inspected = {"colour": colour, "depth": depth}
    best = "+".join(name for name in ("inet", "fpfh") if is_inspected[FEATURES[name].reads])
    names = features_named(best if text is None else text)
    for name in names:
        modality = FEATURES[name].reads
        if not is_inspected[modality]:
            raise InputError(f"--features: {name} needs {modality}, and these frames are inspected without it")
    return names


def require_available(names: Iterable[str]) -> None:
    """Raises InputError unless this installation can compute all these features."""
    for name in names:
        if name not in FEATURES:
            raise InputError(f"bank: the feature {name!r} needs a newer depthgate")
        library = FEATURES[name].library
        if library and not find_spec(library):
            raise InputError(f"bank: {name} needs its extra; in the checkout, run: pip install '.[bank]'")
