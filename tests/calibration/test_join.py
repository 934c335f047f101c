from types import SimpleNamespace

import numpy as np
import pytest

from depthgate.calibration.join import made_now, recipe_with
from depthgate.calibration.options import Options
from depthgate.calibration.revision import renew
from depthgate.calibration.revision.renew import with_threshold
from depthgate.calibration.threshold import threshold_for
from depthgate.models.recipe import CheckSpec

RATE = 0.04


def good_scores(seed, count):
    return 2 + np.random.default_rng(seed).gumbel(0, 0.2, count)


def joined(*methods, base=None):
    for seed, method in enumerate(methods):
        scores = good_scores(seed, 3000)
        spec = CheckSpec(method, threshold_for(scores, RATE), {}, {}, (), np.zeros(0), scores)
        base = recipe_with(spec, None, made_now(Options(method=method, false_reject=RATE), 1, 1, ()), base)
    return base


@pytest.mark.parametrize("methods", [["crossmodal", "prn"], ["crossmodal", "prn", "bank"], ["bank", "prn", "prn"]])
def test_the_rate_that_was_asked_for_holds_for_all_checks_together(methods):
    checks = joined(*methods).checks
    stopped = np.any([good_scores(100 + n, 50_000) > spec.threshold for n, spec in enumerate(checks)], axis=0)
    assert (len(checks), stopped.mean()) == (len(set(methods)), pytest.approx(RATE, rel=0.2))


def test_a_watch_takes_no_share_of_the_rate():
    alone, watched = joined("crossmodal"), joined("crossmodal", "stead")
    assert [spec.method for spec in watched.watches] == ["stead"]
    assert [spec.threshold for spec in watched.checks] == [alone.checks[0].threshold]


def test_a_threshold_set_by_hand_keeps_its_margin_and_leaves_the_label_checks_alone():
    plain = joined("label", "crossmodal")
    eased = with_threshold(plain, 2 * plain.checks[0].threshold)
    one, other = (joined("prn", base=recipe).checks for recipe in (plain, eased))
    assert [spec.method for spec in other] == ["crossmodal", "prn", "label"]
    assert [b.threshold / a.threshold for a, b in zip(one, other, strict=True)] == pytest.approx([2, 1, 1])


def test_another_rate_reaches_the_label_check_too(monkeypatch):
    recipe = joined("crossmodal", "label")
    monkeypatch.setattr(renew, "_scores", lambda *_: good_scores(7, 3000)[:, None])
    renewed = renew.renew_threshold(SimpleNamespace(recipe=recipe, without_label=lambda: None), [], RATE / 8)
    stopped = np.any([good_scores(100 + n, 200_000) > spec.threshold for n, spec in enumerate(renewed.checks)], axis=0)
    assert stopped.mean() == pytest.approx(RATE / 8, rel=0.4)


def test_a_threshold_from_few_parts_states_the_rate_that_it_aims_at(monkeypatch):
    recipe = joined("crossmodal")
    monkeypatch.setattr(renew, "_scores", lambda *_: good_scores(7, 10)[:, None])
    renewed = renew.renew_threshold(SimpleNamespace(recipe=recipe, without_label=lambda: None), [], 0.01)
    summary = " ".join(renewed.made.summary)
    assert "Expect about 10 good parts in a thousand" in summary
    assert "10 good parts can show only" in summary


def test_the_count_of_parts_is_the_first_checks():
    base = joined("crossmodal", "prn")
    made = made_now(Options(false_reject=RATE), 9, 8, ())
    assert [recipe_with(spec, None, made, base).made.parts for spec in base.checks] == [8, 1]
