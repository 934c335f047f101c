import csv
import json
import math
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from urllib.parse import unquote

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from depthgate.models.measurement import Measurement
from depthgate.models.result import Result
from depthgate.models.verdict import CheckScore, Defect, Finding, Reason

NOON_IN_BERLIN = datetime(2026, 7, 1, 12, tzinfo=timezone(timedelta(hours=2)))
DENT = Defect(310.0, 204.5, 40.0, -3.5, 1.0, 12.25, 3.0, "shape")
REJECT = Finding(Reason.ANOMALY, "a dent", -0.04, 17.26, (CheckScore("crossmodal", 3.0, 2.0),), (DENT,))
IN_NEST = replace(REJECT, lane=2, nest="B")


def result(finding=REJECT, **fields):
    times = {"captured_at": NOON_IN_BERLIN, "valid_until": NOON_IN_BERLIN + timedelta(seconds=0.5), "age_ms": 61.6}
    return Result(finding=finding, station="line1", id=7, frame="012", recipe="lid", recipe_sha="ab", **times, **fields)


def test_json_holds_the_public_fields():
    assert json.loads(result(IN_NEST, part_id="A-1", recipe_number=4, simulated=True).to_json()) == {
        "schema": 1,
        "station": "line1",
        "id": 7,
        "frame": "012",
        "part_id": "A-1",
        "label": None,
        "lane": 2,
        "nest": "B",
        "x_mm": -0.04,
        "y_mm": 17.26,
        "verdict": "reject",
        "reason": "anomaly",
        "reason_number": 1,
        "detail": "a dent",
        "score": 3.0,
        "threshold": 2.0,
        "checks": [{"method": "crossmodal", "score": 3.0, "threshold": 2.0}],
        "defects": [{name: value for name, value in vars(DENT).items() if name != "traits"}],
        "measurements": {},
        "recipe": "lid",
        "recipe_number": 4,
        "recipe_sha": "ab",
        "captured_at": "2026-07-01T10:00:00.000+00:00",
        "valid_until": "2026-07-01T10:00:00.500+00:00",
        "age_ms": 61.6,
        "plc_ms": None,
        "simulated": True,
        "verification": False,
    }


def test_measurements_go_out_by_name_and_one_that_was_not_made_is_never_ok():
    measurements = {
        "length": Measurement(60.5, "mm", 59.5, 60.5),
        "step": Measurement(2.6, "mm", min=2.7),
        "top": Measurement(math.nan, "mm"),
    }
    told = json.loads(result(replace(REJECT, measurements=measurements)).to_json())["measurements"]
    assert list(told.items()) == [
        ("length", {"value": 60.5, "unit": "mm", "min": 59.5, "max": 60.5, "ok": True}),
        ("step", {"value": 2.6, "unit": "mm", "min": 2.7, "max": None, "ok": False}),
        ("top", {"value": None, "unit": "mm", "min": None, "max": None, "ok": False}),
    ]


def test_the_plc_record_has_its_nine_fields_in_order():
    assert result(IN_NEST, part_id="A 1/b#2", recipe_number=4).to_csv() == "7,A 1/b#2,2,2,1,4,62,0.0,17.3"


def test_what_was_not_measured_is_null_or_empty():
    fault = result(Finding(Reason.CAMERA_LOST))
    assert fault.to_csv() == "7,,0,3,40,0,62,,"
    assert [fault.to_dict()[name] for name in ("score", "threshold", "x_mm", "part_id")] == [None] * 4


@pytest.mark.parametrize("bad", [math.nan, math.inf, np.float32("nan")])
def test_numbers_that_json_cannot_hold_become_null(bad):
    odd = result(Finding(Reason.ERROR, x_mm=bad, y_mm=np.float32(1.5), checks=(CheckScore("crossmodal", bad, 2.0),)))
    fields = json.loads(odd.to_json(), parse_constant=pytest.fail)
    assert (fields["score"], fields["checks"][0]["score"], fields["x_mm"], fields["y_mm"]) == (None, None, None, 1.5)
    assert odd.to_csv().endswith(",,1.5")


@given(st.text(st.characters(exclude_categories=())))
@example('1,0,1\r\n"%2C\x00\ud800é')
def test_no_part_id_breaks_either_form(part_id):
    record = result(part_id=part_id).to_csv()
    fields = record.split(",")
    assert record.isascii()
    assert record.isprintable()
    assert next(csv.reader([record])) == fields
    assert (len(fields), fields[3]) == (9, "2")
    assert unquote(fields[1], errors="surrogatepass") == part_id
    assert result(part_id=part_id).to_json().isascii()
