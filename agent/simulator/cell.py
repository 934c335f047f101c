"""What the simulated cells share: their shots and truth, parts that are lit once, and a camera that sees motion."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.camera.lens import Window
from depthgate.models.frame import Frame

from ..config.camera import SimulatedSettings
from .canvas import Rng
from .defects import make_part
from .families import FAMILIES
from .render import Grain, Placed, SimulatedCamera, Surface, cliffs, expose, flicker, shade
from .scenes import seeded

FPS = 30  # turns travel a frame into a speed
POOL = 64  # parts of each kind that a run draws from; a labelled set never repeats one
TILE_MM = 84
SLACK_PX = 64  # noise is drawn this much too large, and each frame takes another piece of it
GRAINS = 4  # patterns of noise that frames draw from
SAME_HEIGHT_MM = 0.02
PART_EDGE_MM = 1.2  # a tile is part, and not belt, where it is higher than this
EXPOSURE_SAMPLES = 33  # along the path of a motion blur
WIDE = SimulatedCamera(distance_mm=380, tilt=(0, 0))  # square to the belt, so the truth in mm is exact everywhere


@dataclass(frozen=True)
class Fact:
    """One part, nest or defect in one frame. x is along the travel, from the middle of the view."""

    number: int  # the same in every frame that shows it
    kind: str
    lane: int  # or nest
    x_mm: float
    y_mm: float


class Shot(NamedTuple):
    frame: Frame
    mask: Array  # (H, W) uint8
    truth: list[Fact]


class Cell(Protocol):
    camera: SimulatedCamera
    kinds: tuple[str, ...]  # of what can be wrong

    def shots(self, folder: str, count: int) -> Iterator[Shot]:
        """Frames for `empty`, `train/good`, `test/dent` and so on. A frame of a bad kind has one such part."""

    def run(self) -> Iterator[Shot]:
        """The line at work."""


def sized(camera: SimulatedCamera, size: tuple[int, int] | None) -> SimulatedCamera:
    return replace(camera, width=size[0], height=size[1]) if size else camera


def lit_part(family: str, kind: str, turn: float, camera: SimulatedCamera, rng: Rng) -> Surface:
    """A square of belt with the part in its middle."""
    side = 2 * round(TILE_MM * camera.px_per_mm / 2)
    part = Placed(make_part(FAMILIES[family], kind, rng), 0, 0, rng.uniform(-turn, turn))
    return shade([part], replace(camera, width=side, height=side), rng)


@lru_cache(maxsize=10 * POOL)
def pooled_part(family: str, kind: str, turn: float, camera: SimulatedCamera, seed: int, index: int) -> Surface:
    return lit_part(family, kind, turn, camera, seeded(seed, family, f"pool/{kind}", index))


def lay(tile: Surface, at_px: Array, scene: Surface) -> None:
    """Put a tile's part on the scene, with the tile's middle on this pixel."""
    side = len(tile.defect)
    x, y = (at_px - side // 2).tolist()
    seen = Window(x, y, side, side).inside(*scene.defect.shape[::-1])
    piece = seen._replace(x=seen.x - x, y=seen.y - y).slices()
    if seen.width and seen.height:
        on_top = tile.height_mm[piece] > scene.height_mm[seen.slices()] + SAME_HEIGHT_MM
        # A wall beside the part blurs the depth, but hides none of its colour.
        in_colour = (on_top | (tile.height_mm[piece] > PART_EDGE_MM))[..., None]
        for scene_layer, tile_layer in zip(scene, tile, strict=True):
            shown = in_colour if tile_layer.ndim == 3 else on_top
            np.copyto(scene_layer[seen.slices()], tile_layer[piece], where=shown)


def blank(radiance: Array, height_mm: Array) -> Surface:
    highlight, cliff, defect = np.zeros((3, *height_mm.shape), np.float32)
    return Surface(radiance, highlight, height_mm, cliff, defect)


class Photographer:
    """Colour is exposed `skew_ms` after depth and for `exposure_ms`, so it slips and smears along the travel."""

    def __init__(self, settings: SimulatedSettings, camera: SimulatedCamera) -> None:
        self._settings = settings
        self._camera = camera
        angle = math.radians(settings.degrees)
        self.axes = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
        self.middle_px = np.array([camera.width // 2, camera.height // 2])
        shape = camera.height + SLACK_PX, camera.width + SLACK_PX
        rngs = [seeded(settings.seed, "cell", "grain", index) for index in range(GRAINS)]
        self._grains = [Grain.draw(rng, shape, camera.noise_mm) for rng in rngs]

    def pixel(self, x_mm: float, y_mm: float) -> Array:
        return np.asarray(self.middle_px + np.array([x_mm, y_mm]) @ self.axes * self._camera.px_per_mm)

    def place_mm(self, pixel: Array) -> list[float]:
        return list((self.axes @ (pixel - self.middle_px) / self._camera.px_per_mm).round(2).tolist())

    def band(self, texture: Array, moved_mm: float) -> Array:
        """The view of an endless band, whose rows lie along the travel, after it has moved this far."""
        start = np.array([-moved_mm * self._camera.px_per_mm % texture.shape[1], len(texture) // 2])
        to_texture = np.column_stack([self.axes, np.rint(start) - self.axes @ self.middle_px])
        size = self._camera.width, self._camera.height
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(texture, to_texture, size, flags=flags, borderMode=cv2.BORDER_WRAP)

    def take(self, scene: Surface, step_mm: float, number: int, truth: list[Fact], rng: Rng) -> Shot:
        camera, settings = self._camera, self._settings
        px_per_ms = self.axes[0] * step_mm * FPS / 1000 * camera.px_per_mm
        radiance = _swept(scene.radiance, px_per_ms * settings.skew_ms, px_per_ms * settings.exposure_ms)
        x, y = rng.integers(SLACK_PX, size=2).tolist()
        piece = Window(x, y, camera.width, camera.height).slices()
        grain = Grain(*(layer[piece] for layer in self._grains[rng.integers(len(self._grains))]))
        scene = scene._replace(radiance=radiance, cliff_mm=cliffs(scene.height_mm, 4))
        frame = expose(scene, camera, flicker(rng), grain)
        origin = f"the simulated {settings.cell} cell, frame {number}"
        frame = replace(frame, name=f"{number:06}", origin=origin, skew_s=settings.skew_ms / 1000)
        return Shot(frame, (scene.defect > 0.5).astype(np.uint8) * 255, truth)


def _swept(radiance: Array, slip_px: Array, smear_px: Array) -> Array:
    """The mean of the picture as it moves through the exposure."""
    if not (slip_px.any() or smear_px.any()):
        return radiance
    path = slip_px + np.linspace(-0.5, 0.5, EXPOSURE_SAMPLES)[:, None] * smear_px
    reach = math.ceil(np.abs(path).max()) + 1
    offsets = np.arange(-reach, reach + 1)
    # Each sample of the path is spread bilinearly over its four nearest pixels.
    x_weights, y_weights = (np.maximum(1 - np.abs(offsets + along[:, None]), 0) for along in path.T)
    kernel = (y_weights.T @ x_weights / len(path)).astype(np.float32)
    return cv2.filter2D(radiance, -1, kernel, borderType=cv2.BORDER_REPLICATE)
