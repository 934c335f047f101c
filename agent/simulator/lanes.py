"""Parts four abreast on a cleated belt, which has a seam, side rails and crumbs, and flutters, stops and backs up."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from depthgate.models.arrays import Array

from ..config.camera import SimulatedSettings
from .canvas import Rng, blur, noise, paint, ramp
from .cell import POOL, WIDE, Fact, Photographer, Shot, blank, lay, lit_part, pooled_part, sized
from .defects import DEFECTS
from .render import Surface, light
from .scenes import STOP_FRAMES, draw_kind, seeded

LANES, LANE_MM = 4, 68
EDGES_MM = tuple(LANE_MM * (edge - LANES / 2) for edge in range(LANES + 1))
PITCH_MM, CLEAT_MM, CLEAT_HEIGHT_MM = 100, 6, 12
POCKETS = 5  # from one seam to the next
FLUTTER_MM, WAVE_MM = 1.2, 450
AGAINST = 0.25  # of the parts lie against the cleat behind them
CRUMB_EVERY = 7  # parts


class Rider(NamedTuple):
    """A part in its pocket between two cleats."""

    number: int
    kind: str
    tile: Surface
    x_mm: float  # before the belt starts
    y_mm: float
    centre_px: Array  # of its area, from the tile's middle


class Lanes:
    kinds: tuple[str, ...] = DEFECTS

    def __init__(self, settings: SimulatedSettings, size: tuple[int, int] | None = None, plain: bool = False) -> None:
        """`plain` gives the same parts in the same places, lying still on a smooth belt."""
        self._settings = settings
        self._plain = plain
        self.camera = sized(WIDE, size)
        self._photographer = Photographer(settings, self.camera)
        self._pitch_mm = round(PITCH_MM * self.camera.px_per_mm) / self.camera.px_per_mm
        self._reach_mm = float(np.hypot(self.camera.width, self.camera.height)) / 2 / self.camera.px_per_mm + 45
        self._belt = self._draw_belt(seeded(settings.seed, "lanes", "belt"))
        self._crumb = self._draw_crumb()
        pixels = np.indices((self.camera.height, self.camera.width), np.float32)[::-1].transpose(1, 2, 0)
        self._along_mm = (pixels @ self._photographer.axes[0] / self.camera.px_per_mm).astype(np.float32)

    def shots(self, folder: str, count: int) -> Iterator[Shot]:
        """One row near the middle of each frame; `empty` is the belt running."""
        settings, kind = self._settings, folder.split("/")[-1]
        for index in range(count):
            rng = seeded(settings.seed, settings.family, f"lanes/{folder}", index)
            if folder == "empty":
                yield self._shot([], index * settings.step_mm, settings.step_mm, index, rng)
                continue
            pocket = int(rng.integers(POCKETS))
            bad_lane = rng.integers(LANES)
            kinds = [kind if lane == bad_lane else "good" for lane in range(LANES)]
            tiles = [lit_part(settings.family, part_kind, settings.turn, self.camera, rng) for part_kind in kinds]
            row = [self._rider(LANES * pocket + lane, kinds[lane], tiles[lane], rng) for lane in range(LANES)]
            moved_mm = (pocket + 0.5) * self._pitch_mm + rng.uniform(-15, 15)
            yield self._shot(row, moved_mm, settings.step_mm, index, rng)

    def run(self) -> Iterator[Shot]:
        riders, rng = self._riders(), seeded(self._settings.seed, "lanes", "noise")
        coming, moved_mm = next(riders, None), -self._reach_mm
        near: list[Rider] = []
        for index, step_mm in enumerate(self._steps_mm()):
            moved_mm += step_mm
            while coming and coming.x_mm + moved_mm > -self._reach_mm:
                near.append(coming)
                coming = next(riders, None)
            near = [rider for rider in near if rider.x_mm + moved_mm < self._reach_mm + 5 * self._settings.step_mm]
            if not (near or coming):
                return
            yield self._shot(near, moved_mm, step_mm, index, rng)

    def _steps_mm(self) -> Iterator[float]:
        """It runs, stops, runs, and creeps back by four and a half steps."""
        speeds = [1.0] * 33 + [0.0] * STOP_FRAMES + [1.0] * 14 + [0.0] * 2 + [-0.3] * 15 + [0.0] * 2 + [1.0] * 126
        return (speed * self._settings.step_mm for speed in itertools.cycle(speeds))

    def _riders(self) -> Iterator[Rider]:
        settings = self._settings
        for number in itertools.islice(itertools.count(), settings.parts):
            rng = seeded(settings.seed, settings.family, "lanes/run", number)
            kind = draw_kind(rng, settings.defect_rate)
            pool_index = int(rng.integers(POOL))
            tile = pooled_part(settings.family, kind, settings.turn, self.camera, settings.seed, pool_index)
            yield self._rider(number, kind, tile, rng)

    def _rider(self, number: int, kind: str, tile: Surface, rng: Rng) -> Rider:
        solid_px = np.argwhere(tile.height_mm > 1.5)[:, ::-1] - len(tile.defect) // 2
        along_mm = solid_px @ self._photographer.axes[0] / self.camera.px_per_mm
        back_mm = CLEAT_MM / 2 - along_mm.min()
        front_mm = self._pitch_mm - CLEAT_MM / 2 - along_mm.max()
        in_pocket_mm = back_mm if rng.random() < AGAINST else rng.uniform(back_mm, front_mm)
        pocket, lane = divmod(number, LANES)
        y_mm = EDGES_MM[lane] + LANE_MM / 2 + rng.uniform(-1.5, 1.5)
        return Rider(number, kind, tile, in_pocket_mm - (pocket + 1) * self._pitch_mm, y_mm, solid_px.mean(0))

    def _shot(self, riders: Sequence[Rider], moved_mm: float, step_mm: float, index: int, rng: Rng) -> Shot:
        photographer, truth = self._photographer, []
        scene = blank(*(photographer.band(layer, moved_mm) for layer in self._belt))
        for rider in riders:
            at_px = np.rint(photographer.pixel(rider.x_mm + moved_mm, rider.y_mm)).astype(int)
            lay(rider.tile, at_px, scene)
            x_mm, y_mm = photographer.place_mm(at_px + rider.centre_px)
            truth.append(Fact(rider.number, rider.kind, rider.number % LANES + 1, x_mm, y_mm))
            if rider.number % CRUMB_EVERY == CRUMB_EVERY // 2 and not self._plain:
                beside_px = photographer.pixel(rider.x_mm + moved_mm + 28, rider.y_mm - 28)
                lay(self._crumb, np.rint(beside_px).astype(int), scene)
        lift, phase = rng.uniform(0, FLUTTER_MM), rng.uniform(0, 2 * np.pi)
        if not self._plain:
            scene.height_mm[:] += lift * np.sin(self._along_mm * np.float32(2 * np.pi / WAVE_MM) + np.float32(phase))
        return photographer.take(scene, 0 if self._plain else step_mm, index, truth, rng)

    def _draw_belt(self, rng: Rng) -> tuple[Array, Array]:
        """The radiance and height of the belt from seam to seam, with a cleat at every whole pitch."""
        scale = self.camera.px_per_mm
        shape = 2 * round(self._reach_mm * scale), round(POCKETS * self._pitch_mm * scale)
        y, x = (np.indices(shape, np.float32) - np.array([shape[0] // 2, 0], np.float32)[:, None, None]) / scale
        height = np.zeros(shape, np.float32)
        albedo = np.array(self.camera.belt, np.float32) * (1 + 0.08 * noise(rng, 1, shape))[..., None]
        off_cleat = np.abs((x + self._pitch_mm / 2) % self._pitch_mm - self._pitch_mm / 2)
        features = (  # each with the distance inside it, its height and its colour
            (2.5 - np.abs(x - 0.85 * self._pitch_mm), 1.8, (0.45, 0.45, 0.42)),  # the seam
            (CLEAT_MM / 2 - off_cleat, CLEAT_HEIGHT_MM, (0.2, 0.3, 0.45)),
            (np.abs(y) - EDGES_MM[-1] - 4, 18, (0.6, 0.6, 0.62)),  # the rails
        )
        if not self._plain:
            for inside, height_mm, colour in features:
                height = np.maximum(height, height_mm * ramp(inside))
                albedo = paint(albedo, ramp(inside), colour)
        no_gloss, no_defect = np.zeros_like(height), np.zeros_like(height)
        lit = light(height, albedo, no_gloss, no_defect, self.camera)
        return lit.radiance, lit.height_mm

    def _draw_crumb(self) -> Surface:
        inside = ramp(2.2 - np.hypot(*(np.indices((16, 16), np.float32) - 8)) / self.camera.px_per_mm)
        radiance = inside[..., None] * np.array([0.6, 0.45, 0.25], np.float32)
        return blank(radiance, np.where(inside > 0, blur(3 * inside, 1), 0))
