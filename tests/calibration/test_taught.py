from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from depthgate.calibration import taught
from depthgate.calibration.datasets import read_samples
from depthgate.models.camera.lens import Lens
from depthgate.models.camera.registration import Rig
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.recipe import Recipe
from depthgate.models.taught import Taught

LENS = Lens(8, 8, 9, 9, 4, 4)


@pytest.fixture
def untaught(cookie_calibration):
    return replace(cookie_calibration.recipe, taught=Taught())


def lot(count, seed):
    rng = np.random.default_rng(seed)
    return [Frame(rng.integers(256, size=(8, 8, 3), dtype=np.uint8)) for _ in range(count)]


def test_a_recipes_file_holds_the_very_frames_that_it_was_taught_from(cookie_recipe, cookie_set):
    recipe, good = Recipe.read(cookie_recipe), read_samples(cookie_set).good
    assert len(recipe.taught.frames) == len(recipe.taught.fitted) == recipe.made.parts
    kept = taught.frame_of(recipe, recipe.taught.frames[0])
    assert np.array_equal(kept.colour, good[0].colour)
    assert np.array_equal(kept.depth, good[0].depth)
    assert (kept.lens, kept.depth_unit_mm) == (good[0].lens, good[0].depth_unit_mm)


def test_raw_depth_in_floats_is_kept_with_its_rig_until_the_file_is_replaced(untaught, tmp_path):
    frame = Frame(None, np.linspace(0, 1, 64, dtype=np.float32).reshape(8, 8), LENS, 1000, rig=Rig(LENS))
    recipe = Recipe.read(taught.with_lot(untaught, [frame]).write(tmp_path / "a.recipe").path)
    kept = taught.frame_of(recipe, recipe.taught.frames[0])
    assert (np.array_equal(kept.depth, frame.depth), kept.colour, kept.rig) == (True, None, frame.rig)
    untaught.write(recipe.path)
    with pytest.raises(InputError, match="was replaced"):
        taught.frame_of(recipe, recipe.taught.frames[0])


def test_the_first_lot_keeps_half_of_the_room_and_a_small_lot_stays_whole(untaught, monkeypatch):
    monkeypatch.setattr(taught, "MAX_FRAMES", 20)
    recipe = untaught
    for seed, count in enumerate((50, 3, 50, 50)):
        recipe = taught.with_lot(recipe, lot(count, seed))
    assert Counter(frame.lot for frame in recipe.taught.frames) == {0: 10, 1: 3, 2: 3, 3: 4}
    assert taught.with_lot(recipe, lot(3, 1)).taught == recipe.taught


def test_large_frames_are_kept_only_as_far_as_they_fit(untaught, monkeypatch):
    monkeypatch.setattr(taught, "MAX_BYTES", 1000)
    recipe = taught.with_lot(untaught, lot(20, 0))
    assert 500 < sum(recipe.pictures[frame.pictures["colour"]].nbytes for frame in recipe.taught.frames) <= 1000
