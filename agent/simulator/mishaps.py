"""A belt on which things happen: jams, pile-ups, tumbling parts and debris, and ordinary stops."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from ..config.camera import SimulatedSettings
from .canvas import CELLS, Model, Rng, V, disc, mottled, noise, ramp
from .render import Placed, SimulatedCamera, Surface
from .scenes import place_on_belt, seeded

Laid = tuple[Surface, float, float]  # a lit tile, with its x and y in mm

REACH_MM = 30  # from a part's centre to its edge, about
HEIGHT_MM = 10


@dataclass(eq=False)
class Thing:
    """A part or a scrap on the belt."""

    placed: Placed
    tile: Surface
    x_mm: float
    y_mm: float
    reach_mm: float = REACH_MM
    anomalous: bool = False


class Mishaps:
    """Gives each frame's tiles, and the kind of anomaly in view. An event is a generator that yields once a frame."""

    def __init__(
        self,
        settings: SimulatedSettings,
        camera: SimulatedCamera,
        row: Iterator[tuple[float, Placed]],
        lit: Callable[[Placed, Rng], Surface],
    ) -> None:
        """`row` has each part with how far it lies before the centre at the start."""
        self._settings = settings
        self._row = row
        self._lit = lit
        self._rng = seeded(settings.seed, settings.family, "events")
        self._far_mm = camera.out_of_sight_mm
        self._edge_mm = camera.width / 2 / camera.px_per_mm
        self._things: list[Thing] = []  # the foremost first
        self._speed = 1.0  # as a share of the belt's usual one
        self._kind = ""  # of the latest event

    def __iter__(self) -> Iterator[tuple[list[Laid], str | None]]:
        coming = next(self._row, None)
        moved_mm = 0.0
        events = self._events()
        while coming or self._things:
            step_mm = self._speed * self._settings.step_mm
            moved_mm += step_mm
            for thing in self._things:
                thing.x_mm += step_mm
            self._things = [thing for thing in self._things if thing.x_mm < self._far_mm]
            while coming and coming[0] - moved_mm < self._far_mm:
                self._add(coming[1], moved_mm - coming[0], coming[1].y_mm)
                coming = next(self._row, None)
            next(events)
            in_view = [thing for thing in self._things if abs(thing.x_mm) - thing.reach_mm < self._edge_mm]
            kind = self._kind if any(thing.anomalous for thing in in_view) else None
            yield [(thing.tile, thing.x_mm, thing.y_mm) for thing in self._things], kind

    def _events(self) -> Iterator[None]:
        """Each event in turn, with quiet frames between them."""
        events = {"jam": self._jam, "pile_up": self._pile_up, "tumble": self._tumble, "debris": self._debris}
        for kind in itertools.cycle(self._settings.events):
            self._kind = kind
            yield from itertools.repeat(None, round(self._settings.event_every * self._rng.uniform(0.7, 1.3)))
            yield from events.get(self._kind, self._stop)()
            while any(thing.anomalous for thing in self._things):
                yield

    def _add(self, placed: Placed, x_mm: float, y_mm: float) -> Thing:
        self._things.append(Thing(placed, self._lit(placed, self._rng), x_mm, y_mm))
        return self._things[-1]

    def _until_a_part_comes(self) -> Iterator[None]:
        """After it, the last thing is a part that is not yet in view."""
        while not (
            self._things and not self._things[-1].anomalous and self._things[-1].x_mm < -self._edge_mm - REACH_MM
        ):
            yield

    def _stop(self) -> Iterator[None]:
        """Anywhere, for up to six seconds; at once, or braking for up to half a second."""
        braking = np.linspace(1, 0, self._rng.integers(2, 17))[1:-1].tolist()
        standing = [0.0] * self._rng.integers(6, 180)
        for speed in [*braking, *standing, *braking[::-1], 1.0]:
            self._speed = speed
            yield

    def _jam(self) -> Iterator[None]:
        """A part sticks while the belt runs on, and those behind it run up against it. Then all come free."""
        yield from self._until_a_part_comes()
        stuck = self._things[-1]
        at_mm = self._rng.uniform(-0.3, 0.7) * self._edge_mm
        at_mm = min(at_mm, self._far_mm - 2.1 * self._settings.step_mm)  # or a fast belt would carry it out of sight
        while stuck.x_mm < at_mm:
            yield
        at_mm = stuck.x_mm
        stuck.anomalous = True
        for _ in range(self._rng.integers(60, 150)):
            queue = self._things[self._things.index(stuck) :]
            for place, thing in enumerate(queue):
                limit_mm = at_mm - 1.9 * REACH_MM * place
                if thing.x_mm >= limit_mm:
                    thing.x_mm = limit_mm + self._rng.normal(0, 0.2)  # the belt rubs under it
                    thing.anomalous = True
            self._things = [thing for thing in self._things if not (thing.anomalous and thing.x_mm < -self._far_mm)]
            yield

    def _pile_up(self) -> Iterator[None]:
        """One to three heaps of parts."""
        settings, rng = self._settings, self._rng
        for _ in range(rng.integers(1, 4)):
            yield from self._until_a_part_comes()
            lowest = self._things[-1]
            lowest.anomalous = True
            for layer in range(1, rng.integers(2, 5)):
                part = place_on_belt(settings.family, "good", 180, rng)
                lifted = replace(part.model, height=part.model.height + layer * HEIGHT_MM * ramp(part.model.height))
                x_mm, y_mm = lowest.x_mm - rng.uniform(12, 42), lowest.y_mm + rng.uniform(-35, 35)
                self._add(part._replace(model=lifted), x_mm, y_mm).anomalous = True

    def _tumble(self) -> Iterator[None]:
        """A part rolls over and spins, falls behind a little, and wanders across the belt."""
        yield from self._until_a_part_comes()
        thing, rng = self._things[-1], self._rng
        thing.anomalous = True
        speed = self._settings.step_mm / 15  # the amounts below are for a frame of a belt that moves 15 mm in it
        roll, spin, drift_mm = speed * rng.uniform((15, 8, 0.5), (35, 25, 2.5)) * rng.choice([-1, 1], 3)
        rolled = rng.uniform(0, 180)
        lag_mm = rng.uniform(0, 0.12) * self._settings.step_mm
        while thing in self._things:
            rolled += roll
            thing.placed = thing.placed._replace(degrees=thing.placed.degrees + spin)
            thing.tile = self._lit(thing.placed._replace(model=_rolled(thing.placed.model, rolled)), rng)
            thing.x_mm, thing.y_mm = thing.x_mm - lag_mm, thing.y_mm + drift_mm
            yield

    def _debris(self) -> Iterator[None]:
        """Scraps of any colour, from 10 to 28 mm across, strewn over a stretch of belt."""
        rng = self._rng
        for behind_mm in rng.uniform(0, 200, rng.integers(2, 8)):
            radius_mm = rng.uniform(5, 14)
            red, green, blue = rng.uniform(0.15, 0.9, 3)
            inside = disc(0, 0, radius_mm) + 0.25 * radius_mm * noise(rng, 10)
            height = ramp(inside, 1.5) * (rng.uniform(2, 8) + 0.4 * noise(rng, 4))
            scrap = Model(height, mottled(rng, (red, green, blue), 0.08, 3), 0.1, np.zeros_like(height, bool))
            thing = self._add(Placed(scrap, 0, 0, 0), -self._edge_mm - REACH_MM - behind_mm, rng.uniform(-70, 70))
            thing.anomalous, thing.reach_mm = True, radius_mm
        yield


def _rolled(part: Model, degrees: float) -> Model:
    """Turned about its long axis, as seen from above: narrower, and sloping."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    narrow = max(abs(cos), HEIGHT_MM / (2 * REACH_MM))
    squeeze = np.array([[1, 0, 0], [0, narrow, (1 - narrow) * CELLS / 2]])
    tilted = part.height * narrow + ramp(part.height) * (abs(sin) * REACH_MM + sin * V).clip(0)
    height = cv2.warpAffine(tilted.astype(np.float32), squeeze, (CELLS, CELLS))
    albedo = cv2.warpAffine(part.albedo.astype(np.float32), squeeze, (CELLS, CELLS))
    return replace(part, height=height, albedo=albedo)
