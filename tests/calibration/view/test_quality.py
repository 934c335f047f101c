from dataclasses import replace

import cv2
import numpy as np
import pytest

from depthgate.calibration.view import fit_view
from depthgate.calibration.view.quality import PictureCheck

SPOILT = {
    "glare": lambda frame: replace(frame, colour=cv2.circle(frame.colour.copy(), (320, 240), 25, (255, 255, 255), -1)),
    "darkness": lambda frame: replace(frame, colour=frame.colour // 10),
    "blur": lambda frame: replace(frame, colour=cv2.blur(frame.colour, (15, 1))),
    "missing depth": lambda frame: replace(frame, depth=frame.depth * (np.arange(640) % 5 > 1).astype(np.uint16)),
}


@pytest.mark.parametrize("family", ["cookie", "housing", "blister"])
def test_each_flaw_of_a_picture_is_named_and_a_sound_one_has_none(photo, family):
    frames = [photo((family, "good", 0, 0, 40 * seed), seed=seed) for seed in range(3)]
    view = fit_view(frames, [photo()], kind="belt")
    parts = [view.detect(frame).parts[0] for frame in frames]
    assert not any(map(PictureCheck().complaints, frames, parts))
    for name, spoil in SPOILT.items():
        assert [text.partition(":")[0] for text in PictureCheck().complaints(spoil(frames[0]), parts[0])] == [name]
