"""What a change of the ignored areas hands to its fit, and keeps of the old recipe. The fit itself is left out."""

from contextlib import closing
from dataclasses import replace

import pytest

from depthgate.agent.recipes import areas
from depthgate.agent.record import marks, query
from depthgate.calibration.progress import silent
from depthgate.calibration.revision.renew import with_threshold
from depthgate.calibration.taught import digest_of
from depthgate.models.errors import InputError
from depthgate.models.verdict import Finding, Reason

from line_rig import until
from station_rig import BareStation

ASKED = {"areas": [(0.6, 0.45, 0.1, 0.1)], "ignore": None, "drawn_on": None, "all_round": True}


@pytest.fixture
def learned(monkeypatch):
    """The digests of the frames of the last fit, which always finds a threshold of 7."""
    digests = []

    def refit_checks(recipe, samples, progress, **changes):
        digests[:] = map(digest_of, samples.good)
        checks = (replace(recipe.checks[0], threshold=7.0, hand_factor=1.0),)
        return replace(recipe, checks=checks, made=replace(recipe.made, summary=()))

    monkeypatch.setattr(areas, "refit_checks", refit_checks)
    return digests


def test_a_threshold_that_was_set_by_hand_keeps_its_margin_and_any_other_is_the_fits(few_frames, learned, tmp_path):
    calibrated = few_frames.checks[0].threshold
    halved = with_threshold(few_frames, calibrated / 2)
    in_format_1 = replace(halved, format=1, checks=(replace(halved.checks[0], hand_factor=1.0),))
    olds = few_frames, halved, in_format_1, with_threshold(halved, calibrated / 4)
    revised = [areas.with_ignored_areas(tmp_path, old, ASKED, silent) for old in olds]
    assert [new.checks[0].threshold for new in revised] == pytest.approx([7, 3.5, 3.5, 1.75], rel=0.01)
    assert learned == [taught.digest for taught in few_frames.taught.frames]


def test_areas_go_on_any_part_and_no_pass_is_learned_unless_it_is_marked(no_frames, cookies, learned, configure):
    config, frames = configure(record={"min_free_mb": 0, "pass_every": 1}), cookies(5)
    old = replace(no_frames, made=replace(no_frames.made, parts=3))
    with closing(BareStation(config, record=True)) as station:
        for frame, reason in zip(frames, [Reason.OK] * 4 + [Reason.ANOMALY], strict=True):
            station.state.handshake.open_ticket(frame, Finding(reason))
    until(lambda: query.by_id(config.state_dir / "record", 5)["picture"])
    [part] = old.view.detect(frames[4]).parts
    on_reject = ASKED | {"areas": None, "ignore": [(int(part.x_px) + 20, int(part.y_px), 12, 12)], "drawn_on": 5}
    with pytest.raises(InputError, match="needs frames of 3 good parts, and there are 0"):
        areas.with_ignored_areas(config.state_dir, old, on_reject, silent)
    for result_id in 1, 2, 3:
        marks.mark(config.state_dir, result_id, "good", "ana")
    new = areas.with_ignored_areas(config.state_dir, old, on_reject, silent)
    assert learned == [digest_of(frame) for frame in frames[:3]]
    assert (len(new.view.cutter.ignored.areas), new.view.cutter.ignored.all_round) == (1, True)
