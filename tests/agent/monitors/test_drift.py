from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from depthgate.agent.config.maintenance import DriftSettings
from depthgate.agent.monitors.drift import FRAMES, PASSES, Drift
from depthgate.models.verdict import CheckScore, Verdict

from station_rig import after_turns


def raised(drift):
    return {reading.alarm.value: reading.detail for reading in drift.readings(DriftSettings()) if reading.share >= 1}


def lit(frame, *gains):
    return replace(frame, colour=cv2.transform(frame.colour, np.diag(gains)))


def speckled(frame):
    return replace(frame, depth=frame.depth * (np.random.default_rng(0).random(frame.depth.shape) > 0.1))


def result(verdict, score=0.0):
    return SimpleNamespace(verdict=verdict, finding=SimpleNamespace(checks=[CheckScore("crossmodal", score, 1)]))


@pytest.mark.parametrize(
    ("change", "alarm", "word"),
    [
        (lambda frame: lit(frame, 0.8, 0.8, 0.8), "brightness", "darker"),
        (lambda frame: lit(frame, 1.25, 1.25, 1.25), "brightness", "lighter"),
        (lambda frame: lit(frame, 1.08, 1.06, 0.92), "colour", "yellower"),
        (speckled, "less_depth", "dirty window"),
        (lambda frame: replace(frame, depth_unit_mm=frame.depth_unit_mm * 1.004), "belt_moved", "bumped"),
    ],
)
def test_each_change_of_the_picture_raises_its_own_alarm_but_not_in_one_frame(recipe, good, change, alarm, word):
    drift = Drift(recipe)
    for frame in [good] * FRAMES + [change(good)]:
        drift.add_frame(frame)
    assert not raised(drift)
    for _ in range(FRAMES // 2):
        drift.add_frame(change(good))
    assert list(raised(drift)) == [alarm]
    assert word in raised(drift)[alarm]


def test_scores_that_creep_up_raise_an_alarm_while_they_still_pass(recipe):
    drift, [spec] = Drift(recipe), recipe.checks
    for score in np.random.default_rng(0).choice(spec.unseen_scores, 2000):
        drift.add_result(result(Verdict.PASS, score))
        assert not raised(drift)
    for _ in range(PASSES):
        drift.add_result(result(Verdict.PASS, 0.95 * spec.threshold))
    assert list(raised(drift)) == ["scores_rising"]


def test_rejects_in_a_row_reach_the_plc_without_stopping_the_line_and_a_pass_ends_them(line, good, bad, cell):
    _, feed, plc = line(drift={"rejects_in_a_row": 3})
    feed.shows = bad
    assert [plc.ask(str(number))["verdict"] for number in range(3)] == ["reject"] * 3
    assert plc.status("ready", "rejects_in_a_row")
    feed.shows = good
    plc.ask("good")
    cell.until(lambda: not plc.status()["alarms"])


def test_a_high_reject_rate_raises_an_alarm_within_twenty_parts_and_a_usual_one_does_not(recipe):
    drift, rng = Drift(recipe), np.random.default_rng(0)
    usual = np.median(recipe.checks[0].unseen_scores)
    for _ in range(100):
        for is_bad in rng.random(20) < 0.02:
            drift.add_result(result(Verdict.REJECT if is_bad else Verdict.PASS, usual))
        assert not raised(drift)
    for is_bad in rng.random(20) < 0.6:
        drift.add_result(result(Verdict.REJECT if is_bad else Verdict.PASS, usual))
    assert list(raised(drift)) == ["reject_rate"]


def test_the_reject_rate_alarm_reaches_the_plc_without_stopping_the_line(line, good, bad):
    station, feed, plc = line()
    for number, frame in enumerate([bad, good, bad, good, bad] * 2):
        feed.shows = frame
        after_turns(station)
        plc.ask(str(number))
    assert plc.status("ready", "reject_rate")["alarms"]["reject_rate"].startswith("6 of the last 10 parts")
