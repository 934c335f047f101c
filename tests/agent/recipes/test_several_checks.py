"""Recipes of more than one check, on the station and through recalibration."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from depthgate.agent.recipes import teaching
from depthgate.calibration.datasets import read_samples, write_frame
from depthgate.calibration.revision import refit
from depthgate.models.errors import InputError

from station_rig import short_training


@short_training()
def test_a_label_check_stops_a_mix_up_and_outlives_a_recalibration(
    line, cell, depthgate, active, few_frames, cookie_set, bad
):
    for label, tint in ("plain", (1, 1, 1)), ("cocoa", (2, 2, 1)):
        for frame in read_samples(cookie_set).good[:10]:
            on_part = frame.depth < np.median(frame.depth) - 2 / frame.depth_unit_mm  # a tinted belt is just light
            colour = np.where(on_part[..., None], frame.colour // bytearray(tint), frame.colour)
            write_frame(cell.folder / "labels/train" / label, replace(frame, colour=colour.astype("u1")))
    both = cell.folder / "cookie.recipe"
    words = "calibrate", cell.folder / "labels", "--method", "label", "--size", "tiny", "--add-to", few_frames.path
    with pytest.raises(InputError, match="--roi cannot go with --add-to"):
        depthgate(*words, "--roi", "0,0,600,400", config=False)
    depthgate(*words, "--out", both, config=False)
    _, feed, plc = line(recipe=str(both))

    def reasons():
        return [plc.ask("1", label=label)["reason"] for label in ("Plain ", "cocoa", "wafer", None)]

    assert reasons() == ["ok", "wrong_label", "unknown_label", "no_label"]
    depthgate("recalibrate", "--yes", "--allow-escapes", "--data", cookie_set / "test" / "good")
    new = active()
    assert ([spec.method for spec in new.checks], len(new.checks[0].unseen_scores)) == (["crossmodal", "label"], 16)
    assert reasons() == ["ok", "wrong_label", "unknown_label", "no_label"]
    feed.shows = bad
    result = plc.ask("2", label="plain")
    assert (result["verdict"], result["checks"][0]["score"] > result["checks"][0]["threshold"]) == ("reject", True)
    assert result["defects"]


@short_training()
def test_a_reject_teaches_a_prn_check_for_as_long_as_it_is_marked_bad(
    line, cell, depthgate, active, few_frames, bad, monkeypatch
):
    def has_real_defect():
        return any(name.startswith("defect/") for name in active().checks[1].tables)

    monkeypatch.setattr(teaching, "with_check", partial(refit.with_check, epochs=1))
    _, feed, plc = line(recipe=str(few_frames.path))
    feed.shows = bad
    first = plc.ask("1")
    cell.until(lambda: ".png" in depthgate("record", "find", "--id", first["id"]))
    depthgate("mark", first["id"], "bad")
    words = "recalibrate", "--add", "prn", "--yes", "--from-record"
    assert "real defects in 1 frame" in depthgate(*words)
    result = plc.ask("2")
    assert ([check["method"] for check in result["checks"]], result["verdict"]) == (["crossmodal", "prn"], "reject")
    assert has_real_defect()

    depthgate("mark", first["id"], "none")
    assert "made defects alone" in depthgate(*words, "--allow-escapes")
    assert not has_real_defect()
