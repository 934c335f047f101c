"""Recipes of more than one check, on the station and through recalibration."""

import json
from dataclasses import replace
from functools import partial

import pytest

from depthgate.agent.recipes import recalibration, refit
from depthgate.calibration.datasets import read_samples, write_frame
from depthgate.models.errors import InputError
from depthgate.models.recipe import Recipe

from station_rig import short_training


def active(depthgate):
    return Recipe.read(next(row["file"] for row in json.loads(depthgate("recipe", "list", "--json")) if row["active"]))


@short_training()
def test_a_label_check_stops_a_mix_up_and_outlives_a_recalibration(line, cell, depthgate, recipe, cookie_set, bad):
    for label, tint in ("plain", (1, 1, 1)), ("cocoa", (2, 2, 1)):
        for frame in read_samples(cookie_set).good[:10]:
            colour = frame.colour // bytearray(tint)
            write_frame(cell.folder / "labels/train" / label, replace(frame, colour=colour.astype("u1")))
    both = cell.folder / "cookie.recipe"
    words = "calibrate", cell.folder / "labels", "--method", "label", "--size", "tiny", "--add-to", recipe.path
    with pytest.raises(InputError, match="--roi cannot go with --add-to"):
        depthgate(*words, "--roi", "0,0,600,400", config=False)
    depthgate(*words, "--out", both, config=False)
    _, feed, plc = line(recipe=str(both))

    def reasons():
        return [plc.ask("1", label=label)["reason"] for label in ("Plain ", "cocoa", "wafer", None)]

    assert reasons() == ["ok", "wrong_label", "unknown_label", "no_label"]
    depthgate("recalibrate", "--yes", "--data", cookie_set / "test" / "good")
    new = active(depthgate)
    assert ([spec.method for spec in new.checks], len(new.checks[0].unseen_scores)) == (["crossmodal", "label"], 8)
    assert reasons() == ["ok", "wrong_label", "unknown_label", "no_label"]
    feed.shows = bad
    result = plc.ask("2", label="plain")
    assert (result["verdict"], result["checks"][0]["score"] > result["checks"][0]["threshold"]) == ("reject", True)
    assert result["defects"]


def test_a_reject_that_is_marked_bad_teaches_a_prn_check(line, cell, depthgate, cookie_set, bad, monkeypatch):
    monkeypatch.setattr(recalibration, "with_check", partial(refit.with_check, epochs=1))
    _, feed, plc = line()
    feed.shows = bad
    first = plc.ask("1")
    cell.until(lambda: ".png" in depthgate("record", "find", "--id", first["id"]))
    depthgate("mark", first["id"], "bad")
    said = depthgate("recalibrate", "--add", "prn", "--yes", "--data", cookie_set / "test" / "good")
    assert "real defects in 1 frame" in said
    result = plc.ask("2")
    assert ([check["method"] for check in result["checks"]], result["verdict"]) == (["crossmodal", "prn"], "reject")
