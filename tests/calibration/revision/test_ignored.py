from dataclasses import replace

import cv2
import numpy as np
import pytest

from depthgate.calibration.revision.ignored import carry_ignored, with_areas
from depthgate.calibration.view import fit_view
from depthgate.models.camera.lens import Window
from depthgate.models.errors import InputError
from depthgate.models.recipe import Made, Recipe


@pytest.fixture(scope="module")
def frames(photo):
    turns = (0, 40, 70, 92, 125)
    return [photo(("housing", "good", 2 * seed, 0, turn), seed=seed) for seed, turn in enumerate(turns)]


@pytest.fixture(scope="module")
def views(frames):
    """With one area: as it is stored now, and in format 1."""
    view = fit_view(frames, kind="belt", ignore=[Window(335, 220, 40, 30)])
    return view, replace(view, cutter=replace(view.cutter, ignored=None))


def test_an_ignored_area_is_found_again_in_other_frames_and_does_not_grow(frames, views):
    for old in views:
        first, [box] = carry_ignored(old, frames[1:])
        assert first == 2
        assert 0.7 < box[2] * box[3] / (40 * 30) < 1.3
        before = np.linalg.solve(old.crop(frames[0], old.detect(frames[0]).parts[0]).to_frame, [355, 235, 1])
        now = old.crop(frames[3], old.detect(frames[3]).parts[0]).to_frame @ before
        assert np.hypot(box[0] + box[2] / 2 - now[0], box[1] + box[3] / 2 - now[1]) < 4


def test_an_area_that_is_taken_away_is_inspected_again(frames, views):
    whole = views[0].cutter.ignored.outline
    assert (whole & ~views[0].cutter.outline).any()
    for view in views:
        old = Recipe(view, (), Made("", "", {"ignore": [(335, 220, 40, 30)]}, 5, 5, (), ()))
        cutter = with_areas(old, [], False, frames).view.cutter
        assert cutter.ignored is None
        assert not (whole & ~cutter.outline).any()


def test_on_a_round_part_an_area_hides_its_mark_however_the_part_is_turned(cookie_calibration, photo):
    recipe, frame = cookie_calibration.recipe, photo(("cookie", "good", 0, 0, 0))
    [part] = recipe.view.detect(frame).parts
    middle_x, middle_y = np.array(recipe.view.cutter.size) // 2
    radius_px = 45 * np.hypot(*np.linalg.inv(recipe.view.crop(frame, part).to_frame)[:2, 0])
    area = Window(middle_x + radius_px - 12, middle_y - 12, 24, 24).corners

    def marks_seen(all_round):
        view = with_areas(recipe, [area], all_round, [frame]).view
        seen = []
        for angle in 0, 2, 4:
            place = round(part.x_px + 45 * np.cos(angle)), round(part.y_px + 45 * np.sin(angle))
            coded = replace(frame, colour=cv2.circle(frame.colour.copy(), place, 4, (0, 0, 255), -1))
            seen.append(bool(view.crop(coded, part).colour[..., 2].max() > 200))
        return seen

    assert (marks_seen(False), marks_seen(True)) == ([False, True, True], [False, False, False])
    with pytest.raises(InputError, match="area 1 leaves nothing to inspect, as it goes all the way round"):
        with_areas(recipe, [Window(middle_x, middle_y, middle_x, middle_y).corners], True, [frame])
