"""Print that is offset as a whole is a defect, and is not to be moved back as if the colour had slipped."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from depthgate.agent.simulator import SimulatedCamera
from depthgate.agent.simulator.canvas import box, paint, ramp
from depthgate.calibration.view import fit_view

from things import frame_of, thing

WHITE = (0.62, 0.62, 0.62)
CAMERA = SimulatedCamera(320, 280, belt=WHITE)


def card(seed, shaded, offset_mm=0.0):
    """A white card on a white belt, with print on its embossing. Unless `shaded`, only the print shows in colour."""
    model = thing(box(0, 0, 30, 20, 4), 8, WHITE)
    for u, v, half in (-12, -8, 9), (-10, 0, 11), (14, 6, 5), (10, -12, 12), (-14, 12, 8):
        height = model.height + 2.5 * ramp(box(u, v, half, 2))
        model = replace(
            model, height=height, albedo=paint(model.albedo, ramp(box(u, v + offset_mm, half, 2)), (0.1, 0.1, 0.4))
        )
    frame = frame_of((model, seed, -seed, 0), seed=seed, camera=CAMERA)
    if shaded:
        return frame
    is_print = cv2.dilate(np.uint8(frame.colour[..., 0] < 60), np.ones((3, 3), np.uint8))[..., None]
    return replace(frame, colour=np.where(is_print, frame.colour, frame_of(seed=seed, camera=CAMERA).colour))


@pytest.mark.parametrize("shaded", [True, False], ids=["a faint outline", "no outline"])
def test_offset_print_stays_offset_in_the_crop(shaded):
    view = fit_view([card(seed, shaded) for seed in range(4)])

    def print_over_embossing_mm(frame):
        [part] = view.detect(frame).parts
        crop = view.crop(frame, part)
        printed, embossed = crop.colour[..., 0] < 80, crop.shape[..., 0] > 9.5
        return (np.argwhere(printed).mean(0) - np.argwhere(embossed).mean(0)) * view.cutter.pixel

    moved_mm = print_over_embossing_mm(card(5, shaded, offset_mm=2)) - print_over_embossing_mm(card(5, shaded))
    assert (view.cutter.slip_mm, np.hypot(*moved_mm)) == ((0, 0), pytest.approx(2, abs=0.5))
