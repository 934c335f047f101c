import numpy as np

from depthgate.calibration.revision.ignored import carry_ignored
from depthgate.calibration.view import fit_view
from depthgate.models.camera.lens import Window


def test_an_ignored_area_is_found_again_in_other_frames_and_does_not_grow(photo):
    frames = [
        photo(("housing", "good", 2 * seed, 0, turn), seed=seed) for seed, turn in enumerate((0, 40, 70, 92, 125))
    ]
    old = fit_view(frames, kind="belt", ignore=[Window(335, 220, 40, 30)])
    first, [box] = carry_ignored(old, frames[1:])
    assert first == 2
    assert 0.7 < box[2] * box[3] / (40 * 30) < 1.3
    before = np.linalg.solve(old.crop(frames[0], old.detect(frames[0]).parts[0]).to_frame, [355, 235, 1])
    now = old.crop(frames[3], old.detect(frames[3]).parts[0]).to_frame @ before
    assert np.hypot(box[0] + box[2] / 2 - now[0], box[1] + box[3] / 2 - now[1]) < 4
