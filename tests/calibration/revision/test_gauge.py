import pytest

from depthgate.calibration.revision.gauge import Rate, Study, Trial


@pytest.mark.parametrize(
    ("count", "of", "low", "high"), [(0, 10, 0, 0.3085), (10, 10, 0.6915, 1), (5, 20, 0.0866, 0.4910), (0, 0, 0, 1)]
)
def test_the_bounds_are_clopper_and_pearsons(count, of, low, high):
    rate = Rate.seen(count, of)
    assert (rate.low, rate.high) == pytest.approx((low, high), abs=1e-4)


def test_a_fault_is_a_false_alarm_on_a_good_part_and_no_trial_of_a_bad_one():
    trials = [
        Trial("a", True, "fault"),
        Trial("a", True, "pass"),
        Trial("b", False, "fault"),
        Trial("b", False, "reject"),
    ]
    study = Study.of(trials)
    rates = study.miss_rate, study.false_alarm_rate, study.repeatability
    assert [(rate.count, rate.of) for rate in rates] == [(0, 1), (1, 2), (0, 0)]
    assert [trial.right for trial in trials] == [False, True, False, True]
