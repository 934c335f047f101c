"""A belt that can run without end, at a small part of the cost of rendering every frame."""

import itertools
import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from depthgate.models.camera.lens import Window
from depthgate.models.frame import Frame

from ..config.camera import CameraSettings
from .canvas import Rng
from .mishaps import Laid, Mishaps
from .render import Grain, Placed, SimulatedCamera, Surface, expose, flicker, shade
from .scenes import CAMERA, GAP_MM, STOP_FRAMES, Truth, draw_kind, place_on_belt, seeded

TILE_MM = 88  # holds any part with its shadow, and is narrower than the smallest gap
SLACK_PX = 64  # noise is drawn once, this much too large, and each frame takes another piece of it
STOP_EVERY = 10  # parts


class Entry(NamedTuple):
    """One part of the row."""

    kind: str
    behind_mm: float  # from the centre of the view, before the belt starts
    stops: bool  # the belt rests a while with this part in the centre
    rng: Rng  # draws its looks


class Conveyor:
    """Each part is lit once, on a tile of belt that then moves by whole pixels. The same settings give the same run."""

    def __init__(self, settings: CameraSettings) -> None:
        self._settings = settings.simulated
        width, height = settings.width or CAMERA.width, settings.height or CAMERA.height
        shrink = self._settings.shrink
        self.camera = SimulatedCamera(width // shrink, height // shrink, CAMERA.focal / shrink)

    def truth(self) -> Iterator[Truth]:
        """What each part is, in the order in which they pass. With events, the frame numbers do not hold."""
        return (Truth(entry.kind, first) for entry, first, _ in self._timetable())

    def part_in(self, frame: int) -> int:
        """The place in the row of the part that is nearest to the centre in this frame."""
        previous_last = -math.inf
        for index, (_, first, last) in enumerate(self._timetable()):
            if frame < first:
                return index if first - frame < frame - previous_last else index - 1
            previous_last = last
        return index

    def __iter__(self) -> Iterator[Frame]:
        return (frame for frame, _ in self.with_events())

    def with_events(self) -> Iterator[tuple[Frame, str | None]]:
        """Each frame, and the kind of anomaly that it shows, if any."""
        camera = self.camera
        rng = seeded(self._settings.seed, self._settings.family, "conveyor noise")
        wide = replace(camera, width=camera.width + SLACK_PX, height=camera.height + SLACK_PX)
        bare = shade([], wide, rng)
        grain = Grain.draw(rng, (wide.height, wide.width), camera.noise_mm)
        for number, (tiles, event) in enumerate(self._scenes()):
            x, y = rng.integers(SLACK_PX, size=2).tolist()
            piece = Window(x, y, camera.width, camera.height).slices()
            surface = Surface(*(layer[piece].copy() for layer in bare))
            for tile, x_mm, y_mm in tiles:
                self._paste(tile, x_mm, y_mm, surface)
            frame = expose(surface, camera, flicker(rng), Grain(*(layer[piece] for layer in grain)))
            yield replace(frame, name=f"{number:06}", origin="the simulated belt"), event

    def _scenes(self) -> Iterator[tuple[list[Laid], str | None]]:
        if not self._settings.events:
            return ((tiles, None) for tiles in self._tiles_in_view())
        row = ((entry.behind_mm, self._place(entry)) for entry in self._row())
        return iter(Mishaps(self._settings, self.camera, row, self._lit))

    def _row(self) -> Iterator[Entry]:
        settings = self._settings
        behind_mm = self.camera.out_of_sight_mm - GAP_MM[0]
        for index in itertools.islice(itertools.count(), settings.parts):
            rng = seeded(settings.seed, settings.family, "conveyor", index)
            behind_mm += rng.uniform(*GAP_MM)
            stops = index % STOP_EVERY == STOP_EVERY // 2
            yield Entry(draw_kind(rng, settings.defect_rate), behind_mm, stops, rng)

    def _timetable(self) -> Iterator[tuple[Entry, int, int]]:
        """Each part, with the first and the last frame that have it in the centre."""
        frames_at_rest = 0
        for entry in self._row():
            first = self._centred(entry) + frames_at_rest
            if entry.stops:
                frames_at_rest += STOP_FRAMES
            yield entry, first, self._centred(entry) + frames_at_rest

    def _centred(self, entry: Entry) -> int:
        """The step of the belt that brings a part nearest to the centre."""
        return round(entry.behind_mm / self._settings.step_mm)

    def _tiles_in_view(self) -> Iterator[list[Laid]]:
        """For each frame, the tiles with their x and y in mm."""
        row, reach = self._row(), self.camera.out_of_sight_mm
        coming = next(row, None)
        near: deque[tuple[Entry, Surface, float]] = deque()
        for step in itertools.count():
            moved_mm = step * self._settings.step_mm
            while coming and coming.behind_mm - moved_mm < reach:
                near.append((coming, *self._light(coming)))
                coming = next(row, None)
            while near and moved_mm - near[0][0].behind_mm > reach:
                near.popleft()
            if not (near or coming):
                return
            stopped = any(entry.stops and self._centred(entry) == step for entry, _, _ in near)
            tiles = [(tile, moved_mm - entry.behind_mm, y_mm) for entry, tile, y_mm in near]
            yield tiles
            if stopped:
                yield from itertools.repeat(tiles, STOP_FRAMES)

    def _light(self, entry: Entry) -> tuple[Surface, float]:
        """A part's tile, and its y in mm."""
        part = self._place(entry)
        return self._lit(part, entry.rng), part.y_mm

    def _place(self, entry: Entry) -> Placed:
        return place_on_belt(self._settings.family, entry.kind, self._settings.turn, entry.rng)

    def _lit(self, part: Placed, rng: Rng) -> Surface:
        side = int(TILE_MM * self.camera.px_per_mm)
        return shade([part._replace(x_mm=0, y_mm=0)], replace(self.camera, width=side, height=side), rng)

    def _paste(self, tile: Surface, x_mm: float, y_mm: float, surface: Surface) -> None:
        camera, side = self.camera, len(tile.defect)
        x = round(x_mm * camera.px_per_mm + (camera.width - side) / 2)
        y = round(y_mm * camera.px_per_mm + (camera.height - side) / 2)
        seen = Window(x, y, side, side).inside(camera.width, camera.height)
        in_frame = seen.slices()
        in_tile = seen._replace(x=seen.x - x, y=seen.y - y).slices()
        # Only events bring tiles together, and then the higher one shows.
        shown = tile.height_mm[in_tile] >= surface.height_mm[in_frame] if self._settings.events else np.s_[:]
        for frame_layer, tile_layer in zip(surface, tile, strict=True):
            frame_layer[in_frame][shown] = tile_layer[in_tile][shown]
