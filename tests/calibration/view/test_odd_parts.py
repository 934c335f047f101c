"""Parts and recordings unlike the three rendered families."""

from dataclasses import replace

import numpy as np
import pytest

from depthgate.agent.simulator import FAMILIES, SimulatedCamera
from depthgate.agent.simulator.canvas import Model, box, disc, mottled, paint, ramp
from depthgate.agent.simulator.render import Placed, render
from depthgate.calibration.view import fit_view
from depthgate.calibration.view.limits import fit_limits
from depthgate.models.camera.lens import Window
from depthgate.models.errors import InputError
from depthgate.models.geometry.parts import Part

SMALL = SimulatedCamera(320, 240, 300)


def model(height, rng, marked=None):
    albedo = mottled(rng, (0.3, 0.6, 0.3), 0.02, 2)
    albedo = albedo if marked is None else paint(albedo, marked, (0.6, 0.6, 0.6))
    return Model(height.astype(np.float32), albedo, 0.05, np.zeros(height.shape, bool))


def scattered(make, count, camera=SMALL, seed=0):
    rng = np.random.default_rng(seed)
    scenes = ([Placed(make(rng), *rng.uniform(-20, 20, 2), rng.uniform(-180, 180))] for _ in range(count))
    return [replace(render(scene, camera, rng)[0], origin=str(index)) for index, scene in enumerate(scenes)]


def housing(rng):
    return FAMILIES["housing"](rng, False)


def area_found(frames):
    view = fit_view(frames)
    return np.median([part.area for frame in frames for part in view.detect(frame).parts if part.whole])


def test_a_thin_board_is_the_part_and_not_only_the_chip_on_it():
    chip = ramp(box(-12, 0, 9, 9))
    assert area_found(scattered(lambda rng: model(ramp(box(0, 0, 32, 22)) + 5 * chip, rng, chip), 6)) > 0.9 * 64 * 44


def test_the_thin_flange_of_a_tall_part_is_part_of_it():
    height = 3 * ramp(disc(0, 0, 24)) + 50 * ramp(disc(0, 0, 14), 1)
    frames = [replace(frame, colour=None) for frame in scattered(lambda rng: model(height, rng), 6)]
    assert fit_view(frames).scene.contrast < 2.5


def test_a_busy_lane_is_not_a_fixture():
    rng = np.random.default_rng(0)
    row = [Placed(FAMILIES["cookie"](rng, False), 75 * index - 150, 0, 0) for index in range(5)]
    frames = [render([one._replace(x_mm=one.x_mm + 8 * step) for one in row], SMALL, rng)[0] for step in range(9)]
    assert area_found(frames) == pytest.approx(np.pi * 28**2, rel=0.15)


@pytest.mark.parametrize("without", [{}, {"depth": None}])
def test_a_recording_that_is_mostly_empty_belt_is_still_a_belt(without):
    empty = render([], SMALL, np.random.default_rng(0))[0]
    frames = [replace(frame, **without) for one in scattered(housing, 4) for frame in (one, *[empty] * 8)]
    assert fit_view(frames).detect(frames[1]).parts == ()


def test_rigid_parts_line_up_when_they_seem_to_stretch_across_the_view():
    frames = scattered(housing, 8, replace(SMALL, tilt=(0.3, -0.25)))
    view = fit_view(frames)
    greys = [view.crop(frame, view.detect(frame).parts[0]).colour.mean(2) for frame in frames]
    assert np.quantile(np.std([grey / grey.mean() for grey in greys], axis=0), 0.99) < 0.25
    assert fit_view(scattered(housing, 8)).cutter.template.stretch < 0.03


def test_good_parts_that_vary_in_size_do_not_meet_the_gross_limits():
    rng = np.random.default_rng(0)

    def parts(count):
        sizes = np.exp(rng.normal(0, 0.1, count))
        box = Window(0, 0, 1, 1)
        return [
            (Part(0, 0, 1, box, area=size**2, height_mm=size, volume_mm3=size**3), {"length": size}) for size in sizes
        ]

    fresh = parts(300)
    learned = [fit_limits(parts(30)) for _ in range(30)]
    stopped = [bool(limits.breach(part) or limits.breach_of(size)) for limits in learned for part, size in fresh]
    assert np.mean(stopped) < 0.002


def test_an_ignored_area_is_never_moved_to_another_frame():
    empty = replace(render([], SMALL, np.random.default_rng(0))[0], origin="first.png")
    with pytest.raises(InputError, match=r"first\.png: --ignore is placed on this first frame"):
        fit_view([empty, *scattered(housing, 4)], ignore=[Window(150, 110, 20, 20)])
