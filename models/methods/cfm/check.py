"""CFM as published, without its graph: a crop to a picture and a cloud, and two errors a pixel to one map."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from ...arrays import Array
from ...geometry.crop import Crop
from ...recipe import CheckSpec
from ..check import Reading
from ..pictures import colour_input
from .points import RUN_PX, Blend, Cloud, bilinear

BLUR_PX = 4  # the sigma of the map's blur, at the working size, as in the paper
CELL_PX = 2  # crop pixels along a cell of the map
MAX_MISSING = 0.5  # the share of a pixel that may lack depth, for it to be a point
MIN_SHARE = 1e-3  # of pixels with a point, as in the middle of a hole 30 pixels wide
NO_POINTS_SCORE = 1e4  # the score of a part with too few points to encode, where a usual one scores 1


@dataclass(frozen=True)
class Settings:
    encoder: str  # a timm ViT
    patch: int
    blocks: int  # of each encoder
    size: tuple[int, int]  # the width and height that both encoders work at
    crop_size: tuple[int, int]
    pixel_mm: float  # of the crop
    floor_mm: float | None  # what lies lower is background; None keeps all
    centres: int
    neighbours: int
    least_points: int
    runs: int  # of RUN_PX pixels, that the graph has room for
    shared: tuple[int, ...] = ()  # how many colour tokens one run may draw on, and how many centres
    scales: dict[str, float] = field(default_factory=dict)  # each term's usual peak on good parts

    @property
    def grid(self) -> tuple[int, int]:
        """Rows and columns of colour tokens."""
        return self.size[1] // self.patch, self.size[0] // self.patch


@dataclass(frozen=True, eq=False)
class CfmCheck:
    settings: Settings
    outline: Array  # (H, W) bool, at the working size
    covered: Array  # (H, W) float32: the least share of pixels that had a point around there, on any good part

    def prepare(self, crop: Crop) -> tuple[Array, ...]:
        cloud = self.cloud(crop)
        return self.picture(crop), cloud.groups, cloud.centres, *self.mapped(cloud)

    def picture(self, crop: Crop) -> Array:
        """(3, H, W) bytes."""
        shrinks = self.settings.size[0] < self.settings.crop_size[0]
        interpolation = cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC
        colour = cv2.resize(np.asarray(crop.colour), self.settings.size, interpolation=interpolation)
        return colour_input(colour.transpose(2, 0, 1))

    def points(self, crop: Crop) -> tuple[Array, Array]:
        """(H, W, 3) metres from the middle of the crop's floor, z away from the camera; and which pixels are points."""
        settings = self.settings
        height, missing = cv2.split(cv2.resize(np.asarray(crop.shape), settings.size))

        def coordinates_mm(axis: int) -> Array:
            from_middle = (np.arange(settings.size[axis]) + 0.5) / settings.size[axis] - 0.5
            return from_middle * settings.crop_size[axis] * settings.pixel_mm

        present = self.outline & (missing < MAX_MISSING) & np.isfinite(height)
        if settings.floor_mm is not None:
            present &= height > settings.floor_mm
        xyz_mm = np.dstack([*np.meshgrid(coordinates_mm(0), coordinates_mm(1)), -height])
        return (xyz_mm / 1000).astype(np.float32), present

    def cloud(self, crop: Crop) -> Cloud:
        """Empty if the part has too few points to encode."""
        xyz, present = self.points(crop)
        enough = np.count_nonzero(present) >= self.settings.least_points
        return Cloud.of(xyz, present & enough, self.settings.centres, self.settings.neighbours)

    def blends(self, cloud: Cloud, pixels: Array) -> tuple[Blend, Blend]:
        """How these pixels blend the colour tokens, and the centres."""
        return bilinear(pixels, self.settings.patch, self.settings.grid), cloud.blend(pixels)

    def mapped(self, cloud: Cloud) -> tuple[Array, ...]:
        """The graph's last inputs: the places, and then both their blends in runs."""
        settings = self.settings
        places = self.places(cloud)
        colour, shape = self.blends(cloud, places[:, :2].astype(int))
        colour_runs = colour.in_runs(math.prod(settings.grid), settings.shared[0])
        return places, *colour_runs, *shape.in_runs(settings.centres, settings.shared[1])

    def places(self, cloud: Cloud) -> Array:
        """The pixels to map, as (row, column, how many it stands for).

        Padding stands for none. A part with more points than there is room for is thinned evenly.
        """
        room = self.settings.runs * RUN_PX
        count = len(cloud.pixels)
        kept = min(room, count)
        places = np.zeros((room, 3), np.float32)
        places[:kept, :2] = cloud.pixels[np.arange(kept) * count // max(kept, 1)]
        places[:kept, 2] = count / max(kept, 1)
        return places

    def finish(self, outputs: tuple[Array, ...]) -> Reading:
        """The paper's map, or else the loss of points, which the paper does not score: whichever stands higher."""
        terms = {name: term / self.settings.scales[name] for name, term in self.term_maps(outputs).items()}
        _, places = outputs
        if not places[:, 2].any():
            terms["lost"] = self.outline * np.float32(NO_POINTS_SCORE)
        total, shape = (self.in_cells(np.maximum(terms[name], terms["lost"])) for name in ("product", "shape"))
        return Reading(total, CELL_PX, self.in_cells(terms["colour"]), shape)

    def term_maps(self, outputs: tuple[Array, ...]) -> dict[str, Array]:
        (colour, shape), places = outputs
        terms = {"colour": colour, "shape": shape, "product": colour * shape}
        # For a small loss this is the share of points lost. That share ends at 1, where good parts that have
        # drop-outs of their own may already stand, and the logarithm goes on rising with a hole's area.
        present = self.drawn(np.ones_like(colour), places)
        lost = np.maximum(self.covered * np.log((self.covered + MIN_SHARE) / (present + MIN_SHARE)), 0)
        return {name: self.drawn(term, places) for name, term in terms.items()} | {"lost": lost}

    def drawn(self, values: Array, places: Array) -> Array:
        """A value at each place, as a blurred picture that is 0 where there is no point."""
        used = places[:, 2] > 0
        rows, columns, counts = places[used].T
        picture = np.zeros(self.outline.shape, np.float32)
        picture[rows.astype(int), columns.astype(int)] = values[used] * counts
        return blurred(picture)

    def in_cells(self, picture: Array) -> Array:
        width, height = self.settings.crop_size
        return cv2.resize(picture, (width // CELL_PX, height // CELL_PX))


def blurred(picture: Array) -> Array:
    return cv2.GaussianBlur(picture, (0, 0), BLUR_PX)


def check_of(spec: CheckSpec) -> CfmCheck:
    return CfmCheck(Settings(**spec.settings), spec.tables["outline"], spec.tables["covered"])
