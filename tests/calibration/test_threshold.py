import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from depthgate.calibration.threshold import Expectation, far_out, rate_for, threshold_for, upper_bound, with_headroom

SCORES = {
    "normal": lambda rng, size: rng.normal(3, 0.5, size),
    "gumbel": lambda rng, size: rng.gumbel(2.5, 0.4, size),
    "lognormal": lambda rng, size: rng.lognormal(1, 0.3, size),
    "pareto": lambda rng, size: 2 * (1 + rng.pareto(6, size)),
}


@pytest.mark.parametrize("shape", SCORES)
@pytest.mark.parametrize(("parts", "rate"), [(10, 0.01), (40, 0.01), (130, 0.01), (130, 0.2), (1000, 0.002)])
def test_fresh_good_parts_are_stopped_at_about_the_rate_asked_for(shape, parts, rate):
    rng = np.random.default_rng(0)
    fresh = np.sort(SCORES[shape](rng, 200_000))
    thresholds = [threshold_for(SCORES[shape](rng, parts), rate) for _ in range(300)]
    stopped = 1 - np.searchsorted(fresh, thresholds).mean() / len(fresh)
    most_stopped, most_above = (1.4, 1.1) if parts > 100 else (2, 1.35)  # with few parts it is only an estimate
    assert stopped < most_stopped * rate_for(rate, parts)
    assert np.median(thresholds) < most_above * np.quantile(fresh, 1 - rate)  # or defects escape for nothing


@pytest.mark.parametrize("parts", [10, 31, 130])
def test_one_odd_good_part_does_not_set_the_threshold(parts):
    scores = SCORES["lognormal"](np.random.default_rng(0), parts)
    assert threshold_for(np.append(scores, 5 * scores.max()), 0.01) < 1.3 * threshold_for(scores, 0.01)


def test_few_parts_err_towards_scrap():
    assert [rate_for(0.01, parts) for parts in (3, 10, 30, 60, 500)] == pytest.approx([0.08, 0.06, 0.02, 0.01, 0.01])


def test_headroom_is_for_few_parts_and_ends_under_small_made_marks():
    assert with_headroom(2, 100, small_mark_score=9) == 2
    assert with_headroom(2, 10, small_mark_score=1) == 2
    assert 2 < with_headroom(2, 10, small_mark_score=3) < 3 < with_headroom(2, 10, small_mark_score=9) < 4


@given(st.lists(st.floats(0.1, 50), min_size=3, max_size=200), st.floats(0.001, 0.2))
def test_a_lower_rate_never_lowers_the_threshold(scores, rate):
    assert threshold_for(np.array(scores), rate / 2) >= threshold_for(np.array(scores), rate)


def test_bad_parts_far_beyond_the_tail_stand_out_and_the_tail_does_not():
    rng = np.random.default_rng(0)
    assert np.mean([far_out(rng.gumbel(2.5, 0.4, 130)).sum() for _ in range(200)]) < 0.1
    assert np.flatnonzero(far_out(np.append(rng.gumbel(2.5, 0.4, 130), [9, 14, 40]))).tolist() == [130, 131, 132]


def test_the_bound_matches_the_published_tables():
    assert upper_bound(0, 299) == pytest.approx(0.00997, abs=1e-5)
    assert upper_bound(1, 100) == pytest.approx(0.04656, abs=1e-5)


def test_few_parts_make_it_an_estimate():
    few, many = (" ".join(Expectation(0.01, parts, 0).in_words()) for parts in (10, 299))
    assert "under 259 in a thousand" in few
    assert "under 10 in a thousand" in many
    assert ("estimate" in few, "estimate" in many) == (True, False)
