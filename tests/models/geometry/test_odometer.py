import cv2
import numpy as np
import pytest

from depthgate.models.camera.lens import Window
from depthgate.models.frame import Frame
from depthgate.models.geometry.odometer import Odometer, Stretches

REGION = Window(0, 0, 320, 240)
RNG = np.random.default_rng(0)
WEB, TABLE = (128 + 90 * cv2.GaussianBlur(RNG.standard_normal((240, 4000)), (0, 0), 1.5) for _ in range(2))


def shown(moved_px, width=240, web=WEB):
    """A strip of this width runs to the left over a table that has a texture of its own."""
    grey = TABLE[:, :320].copy()
    grey[120 - width // 2 : 120 + width // 2] = web[:width, moved_px : moved_px + 320]
    return Frame(cv2.merge([(grey + RNG.normal(0, 2, grey.shape)).clip(0, 255).astype(np.uint8)] * 3))


@pytest.mark.parametrize("width", [240, 50])
@pytest.mark.parametrize("steps", [[25] * 8, [1] * 40, [0] * 5, [30, 0, 0, -12, 60]])
def test_steps_add_up_to_the_travel_even_for_a_rope_that_creeps(width, steps):
    odometer = Odometer(REGION)
    measured = [odometer.step(shown(100 + at, width)) for at in np.cumsum([0, *steps])]
    assert measured[0] is None
    assert np.sum(measured[1:], axis=0) == pytest.approx((-sum(steps), 0), abs=5)


def test_picked_frames_overlap_and_a_stop_adds_none():
    stretches, places = Stretches(REGION), np.cumsum([20] * 30 + [0] * 20 + [45] * 30)
    apart = np.diff([at for at in places if stretches.picks(shown(at))])
    assert 200 <= apart.min() <= apart.max() <= 0.8 * 320


def test_material_whose_travel_cannot_be_measured_is_inspected_in_every_frame():
    stretches = Stretches(REGION)
    assert all(stretches.picks(shown(20 * index, 120, web=np.full(WEB.shape, 128.0))) for index in range(6))


def test_frames_dropped_for_longer_than_the_view_are_a_gap():
    stretches = Stretches(REGION)
    for at in (0, 20):
        stretches.picks(shown(at))
    assert not stretches.gap
    assert stretches.picks(shown(420), frames=20)
    assert stretches.gap


def test_a_jump_of_over_half_a_view_is_not_taken_for_one_backwards():
    stretches = Stretches(REGION)
    for at, frames in ((0, 1), (20, 1), (200, 9)):
        stretches.picks(shown(at), frames)
    assert stretches.travel_px == pytest.approx((-200, 0), abs=5)
