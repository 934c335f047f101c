"""Foam that runs through the view without end, with a stain, a dent or a hole here and there."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.camera.lens import Window

from ..config.camera import SimulatedSettings
from .canvas import Rng, noise, paint, ramp
from .cell import Fact, Photographer, Shot, sized
from .render import light
from .scenes import CAMERA, STOP_FRAMES, seeded

LENGTH_PX = 8192  # after which the texture, but not its defects, comes again
STRETCH_MM = 200  # holds at most one defect
TRAIN_RUN = 8  # frames for each one asked for, since those of a run show mostly the same material
THICK_MM = 8  # which is where the camera's scale is exact
COLOUR = (0.75, 0.72, 0.55)
DEPTHS_MM = {"stain": 0, "dent": 2, "hole": 5}


class Flaw(NamedTuple):
    number: int
    kind: str
    x_mm: float  # before the web starts
    y_mm: float
    radius_mm: float


class Web:
    kinds: tuple[str, ...] = ("stain", "dent", "hole")

    def __init__(self, settings: SimulatedSettings, size: tuple[int, int] | None = None, plain: bool = False) -> None:
        """`plain` gives the same material, lying still in each frame."""
        self._settings = settings
        self._plain = plain
        self.camera = sized(replace(CAMERA, tilt=(0, 0)), size)
        self._photographer = Photographer(settings, self.camera)
        self._diagonal_px = 2 * round(float(np.hypot(self.camera.width, self.camera.height)) / 2 + 1)
        self._inside_mm = min(self.camera.width, self.camera.height) / 2 / self.camera.px_per_mm - 12

    def shots(self, folder: str, count: int) -> Iterator[Shot]:
        """`train/good` is a run. Every other frame is of new material, and `empty` has none."""
        settings, kind = self._settings, folder.split("/")[-1]
        roll = self._foam(LENGTH_PX, seeded(settings.seed, "web", folder)) if folder == "train/good" else None
        if folder == "empty":
            return
        for index in range(count * TRAIN_RUN if roll else count):
            rng = seeded(settings.seed, "web", folder, index)
            moved_mm = settings.step_mm * index if roll else 0
            flaws = [] if kind == "good" else [self._flaw(0, kind, rng.uniform(-1, 1) * self._inside_mm, rng)]
            yield self._shot(roll or self._foam(self._diagonal_px, rng), flaws, moved_mm, settings.step_mm, index, rng)

    def run(self) -> Iterator[Shot]:
        """`parts` counts stretches of 200 mm, and `defect_rate` is the share of them with a defect."""
        settings, rng = self._settings, seeded(self._settings.seed, "web", "run")
        roll = self._foam(LENGTH_PX, rng)
        reach_mm = self._diagonal_px / 2 / self.camera.px_per_mm + 10
        end_mm = (settings.parts or np.inf) * STRETCH_MM + reach_mm
        moved_mm = -reach_mm
        speeds = itertools.cycle([1.0] * 45 + [0.0] * STOP_FRAMES + [1.0] * 100)
        for index, speed in enumerate(speeds):
            step_mm = speed * settings.step_mm
            moved_mm += step_mm
            if moved_mm > end_mm:
                return
            first, last = (int((moved_mm + side * reach_mm) // STRETCH_MM) for side in (-1, 1))
            flaws = [flaw for number in range(max(first, 0), last + 1) if (flaw := self._flaw_of(number))]
            yield self._shot(roll, flaws, moved_mm, step_mm, index, rng)

    def _flaw_of(self, number: int) -> Flaw | None:
        settings = self._settings
        rng = seeded(settings.seed, "web", "flaw", number)
        if number >= (settings.parts or np.inf) or rng.random() >= settings.defect_rate:
            return None
        return self._flaw(number, str(rng.choice(self.kinds)), -STRETCH_MM * (number + rng.uniform(0.1, 0.9)), rng)

    def _flaw(self, number: int, kind: str, x_mm: float, rng: Rng) -> Flaw:
        return Flaw(number, kind, x_mm, rng.uniform(-1, 1) * self._inside_mm, rng.uniform(2.5, 4))

    def _foam(self, length_px: int, rng: Rng) -> tuple[Array, Array]:
        """Height and shade."""
        shape = self._diagonal_px, length_px
        pores = noise(rng, 1.6, shape)
        return 0.15 * pores + 0.15 * noise(rng, 8, shape), 1 + 0.05 * pores + 0.02 * noise(rng, 6, shape)

    def _shot(
        self, roll: tuple[Array, Array], flaws: Sequence[Flaw], moved_mm: float, step_mm: float, index: int, rng: Rng
    ) -> Shot:
        photographer, scale = self._photographer, self.camera.px_per_mm
        height, shade = (photographer.band(layer, moved_mm) for layer in roll)
        albedo = shade[..., None] * np.array(COLOUR, np.float32)
        defect = np.zeros_like(height)
        columns, rows = Window(0, 0, self.camera.width, self.camera.height).pixels()
        for flaw in flaws:
            x_px, y_px = photographer.pixel(flaw.x_mm + moved_mm, flaw.y_mm).tolist()
            inside = flaw.radius_mm - np.hypot(columns - x_px, rows - y_px) / scale
            height -= DEPTHS_MM[flaw.kind] * ramp(inside, 2 if flaw.kind == "dent" else 0.6)
            if flaw.kind != "dent":
                albedo = paint(albedo, 0.6 * ramp(inside, 0.8), (0.35, 0.2, 0.1))
            defect[inside > 0] = 1
        truth = [Fact(flaw.number, flaw.kind, 0, flaw.x_mm + moved_mm, flaw.y_mm) for flaw in flaws]
        scene = light(THICK_MM + height, albedo, np.zeros_like(height), defect, self.camera)
        return photographer.take(scene, 0 if self._plain else step_mm, index, truth, rng)
