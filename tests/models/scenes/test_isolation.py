"""The crop of a part holds the part, in the usual light, and nothing of the belt."""

from dataclasses import replace

import numpy as np
import pytest

from depthgate.agent.simulator import FAMILIES, SimulatedCamera
from depthgate.agent.simulator.canvas import Model, box, disc, paint, ramp
from depthgate.agent.simulator.render import Placed, render
from depthgate.calibration.options import Options
from depthgate.calibration.progress import silent
from depthgate.calibration.replay import sound_view
from depthgate.models.verdict import Reason


def housing(seed=0):
    return FAMILIES["housing"](np.random.default_rng(seed), False)


def frame_of(*placed, seed=0):
    return render(placed, SimulatedCamera(), np.random.default_rng(seed))[0]


@pytest.fixture(scope="module")
def view():
    poses = [(seed % 5 * 10 - 20, seed % 3 * 12 - 12, 53 * seed) for seed in range(16)]
    frames = [frame_of(Placed(housing(seed), *pose), seed=seed) for seed, pose in enumerate(poses)]
    return sound_view(frames, (), Options(), silent).view


def seen(view, frame):
    """The largest part's crop, and the reason of its flaw."""
    part = max(view.detect(frame).parts, key=lambda part: part.area_px)
    crop = view.crop(frame, part)
    flaw = view.flaw(replace(part, flaw=None), crop)
    return crop, flaw and flaw.reason


def change(view, frame):
    """The most grey levels by which its crop differs from that of the plain housing, over 3 by 3 pixels."""
    plain = seen(view, frame_of(Placed(housing(), 0, 0, 0)))[0]
    apart = np.abs(seen(view, frame)[0].colour.astype(int) - plain.colour).max(2)
    return np.lib.stride_tricks.sliding_window_view(apart, (3, 3)).mean((2, 3)).max()


def lit(frame, gains):
    return replace(frame, colour=np.uint8(np.clip(frame.colour * np.array(gains), 0, 255)))


def test_wear_streaks_and_crumbs_beside_the_part_are_not_in_its_crop(view):
    frame = frame_of(Placed(housing(), 0, 0, 0))
    streaks = (np.arange(480) % 20 < 5)[:, None] & (frame.depth > np.median(frame.depth[:, :100], axis=1)[:, None] - 35)
    streaks &= frame.colour[..., 2] > 1.6 * frame.colour[..., 0]
    assert change(view, replace(frame, colour=frame.colour + np.uint8(45) * streaks[..., None])) < 25
    crumb = replace(housing(), height=1.5 * ramp(disc(0, 0, 1.6)), albedo=housing().albedo * 0 + (0.7, 0.5, 0.3))
    assert (
        change(view, frame_of(Placed(housing(), 0, 0, 0), Placed(crumb, 10, 23.5, 0), Placed(crumb, -33.5, -5, 0))) < 25
    )


def test_thin_flash_stays_with_its_part(view):
    flash = ramp(box(5, 20, 5, 2))
    part = housing()
    albedo = paint(part.albedo, flash * (part.height < 1), part.albedo[144, 144])
    flashed = Model(np.maximum(part.height, 0.5 * flash), albedo, part.gloss, part.defect)
    assert change(view, frame_of(Placed(flashed, 0, 0, 0))) > 60


@pytest.mark.parametrize("gains", [(0.7, 0.7, 0.7), (1.25, 1.1, 0.85)])
def test_light_that_changes_on_the_belt_too_is_corrected(view, gains):
    frame = lit(frame_of(Placed(housing(), 0, 0, 0)), gains)
    assert (change(view, frame) < 15, seen(view, frame)[1]) == (True, None)


def test_a_part_that_is_burnt_too_tall_or_too_long_breaks_a_limit(view):
    part = housing()
    longer = [
        layer[:, np.rint((np.arange(288) - 144) / 1.025 + 144).astype(int)] for layer in (part.height, part.albedo)
    ]
    wrong = {
        None: part,
        Reason.WRONG_COLOUR: replace(part, albedo=part.albedo * 0.72),
        Reason.WRONG_HEIGHT: replace(part, height=part.height * 1.12),
        Reason.WRONG_SIZE: replace(part, height=longer[0], albedo=longer[1]),
    }
    assert [seen(view, frame_of(Placed(model, 5, -5, 30)))[1] for model in wrong.values()] == list(wrong)
