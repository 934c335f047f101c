"""Parts of exact size in true perspective, and measurements of them without a learned check."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from depthgate.agent.simulator import SimulatedCamera
from depthgate.agent.simulator.perspective import INSERTS_MM, Solid, exact_housing, pixel_of, render_solids
from depthgate.calibration.gather import Gathered
from depthgate.calibration.methods.measure.fit import Measuring, fit_measurements
from depthgate.calibration.methods.measure.plan import Plan
from depthgate.calibration.options import Options
from depthgate.calibration.progress import silent
from depthgate.calibration.replay import sound_view
from depthgate.models.methods.measure.check import measure
from depthgate.models.recipe import Made, Recipe

CAMERA = SimulatedCamera()
FIRST_POSE = 0, 0, 0  # of the first part of every set, whose pixels the regions are in
REGION_PX = 13  # 5 mm


def frame_of(prisms, x_mm=0, y_mm=0, degrees=0, seed=0, camera=CAMERA):
    return render_solids([Solid(prisms, x_mm, y_mm, degrees)], camera, np.random.default_rng(seed))


def frames_of(prisms, count, seed=0, reach_mm=(65, 35)):
    """The first lies straight in the middle, and the others anywhere within reach and at any angle."""
    rng = np.random.default_rng(seed)
    poses = [FIRST_POSE, *(rng.uniform(-1, 1, (count - 1, 3)) * (*reach_mm, 180)).tolist()]
    return [
        replace(render_solids([Solid(prisms, *pose)], CAMERA, rng), name=f"{number:03}", origin=f"frame {number}")
        for number, pose in enumerate(poses)
    ]


def box_at(x_mm, y_mm, height_mm, width_px=REGION_PX, height_px=None):
    """The region around a point of the first part."""
    column, row = pixel_of(Solid([], *FIRST_POSE), (x_mm, y_mm, height_mm), CAMERA)
    height_px = height_px or width_px
    return [round(column - (width_px - 1) / 2), round(row - (height_px - 1) / 2), width_px, height_px]


def insert_steps(**limits):
    """Each insert of the housing, against the floor 9 mm from it."""
    return {
        f"insert_{number}": {
            "tool": "step",
            "region": box_at(x, y, 11),
            "reference": box_at(x - np.copysign(9, x), y, 8),
            **limits,
        }
        for number, (x, y) in enumerate(INSERTS_MM, 1)
    }


def plan_of(entries):
    return Plan.parse(entries, Path("measure.yaml"))


@dataclass(frozen=True)
class Bench:
    """A view of good parts, and perhaps measurements of them."""

    good: list
    gathered: Gathered
    measuring: Measuring = Measuring()  # noqa: RUF009

    @classmethod
    def of(cls, good, empty=(), **options):
        return cls(good, sound_view(good, empty, Options(**options), silent))

    @property
    def view(self):
        return self.gathered.view

    @property
    def recipe(self):
        """It has no check, so it judges nothing."""
        return self.measuring.put_in(Recipe(self.view, (), Made("", "", {}, 0, 0, (), ())))

    def set_up(self, plan, old=None):
        plan = plan_of(plan) if isinstance(plan, dict) else plan
        return replace(self, measuring=fit_measurements(self.gathered, self.good, plan, old))

    def posed(self, *frames):
        parts = ((frame, part) for frame in frames for part in self.view.detect(frame).parts)
        return [self.view.posed(frame, part) for frame, part in parts if part.whole]

    def measure(self, posed):
        return measure(self.view, self.measuring.gauge, self.measuring.specs, posed)

    def values(self, *frames):
        """By name, an array with the value of each whole part in these frames. NaN where it was not made."""
        readings = list(map(self.measure, self.posed(*frames)))
        return {name: np.array([reading[name].value for reading in readings], float) for name in readings[0]}


@cache
def housings():
    return Bench.of(frames_of(exact_housing(), 10))
