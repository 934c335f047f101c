"""Mouldings in an eight-nest fixture, below its top, on a table that stops nearly in the same place each time."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from depthgate.models.arrays import Array

from ..config.camera import SimulatedSettings
from .canvas import Rng, noise, paint, ramp
from .cell import POOL, WIDE, Fact, Photographer, Shot, blank, lay, lit_part, pooled_part, sized
from .defects import DEFECTS
from .render import Surface, light
from .scenes import seeded

NESTS_MM = [(x, y) for y in (-38, 38) for x in (-123, -41, 41, 123)]  # in reading order
POCKETS_MM = {"cookie": (33, 33), "housing": (32, 22), "blister": (35, 21)}  # half of the length and the width
HALF_PLATE_MM = (175, 100)
TOP_MM = 16  # over the nests' floor
TURN = 1.0  # degrees of play in a nest
SEATING = ("missing", "tilted", "raised")


class Nests:
    kinds: tuple[str, ...] = (*SEATING, *DEFECTS)

    def __init__(self, settings: SimulatedSettings, size: tuple[int, int] | None = None, plain: bool = False) -> None:
        """`plain` gives the same parts in the same places, on a smooth belt."""
        self._settings = settings
        self.camera = sized(WIDE, size)
        self._photographer = Photographer(settings.model_copy(update={"degrees": 0}), self.camera)
        self._fixture = self._draw_fixture(plain, seeded(settings.seed, "fixture", "plate"))

    def shots(self, folder: str, count: int) -> Iterator[Shot]:
        family, kind = self._settings.family, folder.split("/")[-1]
        for index in range(count):
            rng = seeded(self._settings.seed, family, f"fixture/{folder}", index)
            bad_nest = rng.integers(len(NESTS_MM))
            if kind == "empty":
                kinds = ["missing"] * len(NESTS_MM)
            else:
                kinds = [kind if nest == bad_nest else "good" for nest in range(len(NESTS_MM))]
            tiles = [
                None if nest_kind == "missing" else lit_part(family, _part_kind(nest_kind), TURN, self.camera, rng)
                for nest_kind in kinds
            ]
            yield self._shot(kinds, tiles, index, rng)

    def run(self) -> Iterator[Shot]:
        """One frame for each stop of the table. `parts` counts fixtures."""
        settings = self._settings
        for index in itertools.islice(itertools.count(), settings.parts):
            rng = seeded(settings.seed, settings.family, "fixture/run", index)
            # Half of the bad nests have a part that is badly seated or missing, and half have one with a defect.
            odds = [1 - settings.defect_rate]
            for group in (SEATING, DEFECTS):
                odds += [settings.defect_rate / (2 * len(group))] * len(group)
            kinds = rng.choice(["good", *self.kinds], len(NESTS_MM), p=odds).tolist()
            tiles = [
                pooled_part(
                    settings.family, _part_kind(kind), TURN, self.camera, settings.seed, int(rng.integers(POOL))
                )
                for kind in kinds
            ]
            yield self._shot(kinds, tiles, index, rng)

    def _shot(self, kinds: Sequence[str], tiles: Sequence[Surface | None], index: int, rng: Rng) -> Shot:
        photographer, truth = self._photographer, []
        stop_px = rng.integers(-1, 2, 2)  # how far off the table has stopped
        scene = blank(*(np.roll(layer, stop_px[::-1], (0, 1)) for layer in self._fixture))
        for nest, (place_mm, kind, tile) in enumerate(zip(NESTS_MM, kinds, tiles, strict=True)):
            at_px = np.rint(photographer.pixel(*place_mm) + stop_px + rng.uniform(-1, 1, 2)).astype(int)
            if tile and kind != "missing":
                lay(_lifted(tile, kind, rng) if kind in SEATING else tile, at_px, scene)
            truth.append(Fact(index * len(NESTS_MM) + nest, kind, nest + 1, *photographer.place_mm(at_px)))
        return photographer.take(scene, 0, index, truth, rng)

    def _draw_fixture(self, plain: bool, rng: Rng) -> tuple[Array, Array]:
        """Its radiance and height."""
        shape = self.camera.height, self.camera.width
        half_x, half_y = POCKETS_MM[self._settings.family]
        y, x = (np.indices(shape) - self._photographer.middle_px[::-1, None, None]) / self.camera.px_per_mm
        in_nest = np.max([np.minimum(half_x - np.abs(x - u), half_y - np.abs(y - v)) for u, v in NESTS_MM], axis=0)
        in_outline = np.minimum(HALF_PLATE_MM[0] - np.abs(x), HALF_PLATE_MM[1] - np.abs(y))
        plate = np.zeros(shape, np.float32) if plain else ramp(np.minimum(-in_nest, in_outline)).astype(np.float32)
        belt = np.full((*shape, 3), self.camera.belt, np.float32)
        albedo = paint(belt, plate, (0.3, 0.3, 0.3)) * (1 + 0.08 * noise(rng, 1, shape))[..., None]
        no_gloss, no_defect = np.zeros_like(plate), np.zeros_like(plate)
        lit = light(TOP_MM * plate, albedo, no_gloss, no_defect, self.camera)
        return lit.radiance, lit.height_mm


def _part_kind(kind: str) -> str:
    """A part that is badly seated is itself a good one."""
    return "good" if kind in SEATING else kind


def _lifted(tile: Surface, kind: str, rng: Rng) -> Surface:
    """Raised evenly by 1.5 to 4 mm, or by that much at one edge."""
    solid, angle = tile.height_mm > 1, rng.uniform(0, 2 * np.pi)
    along = np.tensordot((np.sin(angle), np.cos(angle)), np.indices(solid.shape), 1)
    share = (along - along[solid].min()) / np.ptp(along[solid]) if kind == "tilted" else 1
    lift_mm = (rng.uniform(1.5, 4) * share * ramp(tile.height_mm, 4)).astype(np.float32)
    return tile._replace(height_mm=tile.height_mm + lift_mm, defect=solid.astype(np.float32))
