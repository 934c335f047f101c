from dataclasses import replace
from unittest.mock import Mock

import cv2
import numpy as np
import pytest

from depthgate.calibration.calibrate import Options, calibrate, cross_fit
from depthgate.calibration.datasets import read_frames, read_samples
from depthgate.calibration.gather import Example, gather
from depthgate.calibration.progress import silent
from depthgate.calibration.samples import Samples
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.inspector import Inspector
from depthgate.models.runtimes import prime_cache
from depthgate.models.verdict import Verdict

from station_rig import short_training


def stopped_by(calibration, folder):
    recipe = calibration.recipe.write(folder / "test.recipe")
    prime_cache(recipe)
    inspector = Inspector(recipe, "cpu")
    return lambda frames: [any(one.verdict != Verdict.PASS for one in inspector.inspect(frame)) for frame in frames]


def test_the_real_clamp_is_one_part_and_every_edited_frame_is_stopped(shared_data, tmp_path):
    clamp = shared_data / "clamp"
    calibration = calibrate(read_samples(clamp), Options(roi=(60, 20, 520, 340)))
    assert (calibration.recipe.made.frames, calibration.recipe.made.parts) == (17, 1)
    assert "estimate" in " ".join(calibration.summary)
    stopped = stopped_by(calibration, tmp_path)
    for folder in ("test/painted", "test/deformed", "other-objects"):
        assert all(stopped(read_frames(clamp / folder))), folder
    assert sum(stopped(read_frames(clamp / "test/good"))) <= 1


@pytest.mark.parametrize(("without", "kind"), [("depth", "stain"), ("colour", "dent")])
def test_one_modality_is_enough(photo, tmp_path, without, kind):
    def frames(kind, seeds):
        posed = (photo(("housing", kind, seed % 5 * 9 - 18, seed % 3 * 9 - 9, 67 * seed), seed=seed) for seed in seeds)
        return [replace(frame, **{without: None}) for frame in posed]

    stopped = stopped_by(calibrate(Samples(frames("good", range(26))), Options(size="tiny")), tmp_path)
    assert sum(stopped(frames("good", range(30, 36)))) <= 1
    assert sum(stopped(frames(kind, range(40, 46)))) >= 5


def test_bad_parts_among_the_good_are_named_and_can_be_put_back(cookie_set, photo):
    hole, odd = (replace(photo(("cookie", "hole", 0, 0, 0), seed=n), origin=f"rgb/odd{n}.png") for n in (1, 2))
    doubled = replace(photo(("cookie", "good", -26, 0, 0), ("cookie", "good", 26, 0, 0)), origin="rgb/two.png")
    frames = [hole, *read_frames(cookie_set / "train/good"), doubled, odd]
    calibration = calibrate(Samples(frames), Options(size="tiny", keep=("odd2",)))
    assert sorted(calibration.recipe.made.left_out) == ["rgb/odd1.png", "rgb/two.png"]
    assert all(one.crop is not None for one in calibration.left_out)
    assert calibration.recipe.made.parts == 33


def test_frames_of_a_part_that_travels_or_rests_count_once(cookie_calibration, photo):
    travels = [photo(("cookie", "good", x_mm, 4, 0), seed=1) for x_mm in (-40, -25, -10, -10, 5, 20)]
    others = [photo(("cookie", "good", 0, 0, 0), seed=seed) for seed in (2, 3)]
    gathered = gather(cookie_calibration.recipe.view, [*travels, photo(), *others], silent)
    assert (len({example.same_as for example in gathered.examples}), gathered.without_part) == (3, 1)


def test_every_good_part_has_an_unseen_score_and_nearly_all_lie_under_the_threshold(cookie_calibration):
    [spec] = cookie_calibration.recipe.checks
    assert len(spec.unseen_scores) == 40
    assert np.sort(spec.unseen_scores)[-2] < spec.threshold < spec.golden_scores.max()


def test_of_two_unseen_scores_far_apart_neither_is_the_odd_one(cookie_calibration):
    examples = [Example(index, f"{index}.png", None, cookie_calibration.crops[0], index) for index in range(5)]
    fit = Mock(**{"unseen_scores.return_value": np.array([0.1, 2, np.nan, np.nan, np.nan])})  # as prn's of five parts
    unseen = cross_fit(fit, examples, ())
    assert (unseen.by_part.tolist(), unseen.odd) == ([0.1, 2], [])


def test_good_parts_that_hide_gross_marks_are_refused():
    def patchwork(seed):
        rng, picture = np.random.default_rng(seed), np.full((84, 84, 3), 150, np.uint8)
        for _ in range(2 + seed % 9):
            colour = rng.choice([(75, 75, 75), (195, 150, 105), (38, 38, 38), (97, 75, 52)]).tolist()
            cv2.circle(picture, rng.integers(84, size=2).tolist(), int(rng.integers(6, 20)), colour, -1, cv2.LINE_AA)
        return Frame(picture, origin=f"{seed}.png")

    with short_training(), pytest.raises(InputError, match="would pass a spot or a colour shift a third of the part"):
        calibrate(Samples([patchwork(seed) for seed in range(30)]), Options(size="tiny", resolution=56))


def test_too_few_parts_are_refused(cookie_set):
    with pytest.raises(InputError, match="needs 3 good parts, and found 2"):
        calibrate(Samples(read_frames(cookie_set / "train/good")[:2]))


@pytest.mark.parametrize("wrong", [{"false_reject": 1}, {"false_reject": float("nan")}, {"shots": 0}, {"scene": "web"}])
def test_a_wrong_option_is_refused_by_name(wrong):
    with pytest.raises(InputError, match=f"--{next(iter(wrong)).replace('_', '-')}"):
        Options(**wrong)
