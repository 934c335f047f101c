"""The bookkeeping, with an inspector whose findings are given. The command's tests use a real recipe."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from depthgate.calibration.datasets import Case
from depthgate.calibration.evaluate import evaluate
from depthgate.calibration.report.table import with_mean
from depthgate.models.camera.lens import Window
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.geometry.optics import Optics
from depthgate.models.maps import AnomalyMap
from depthgate.models.verdict import CheckScore, Finding, Reason

MASK = np.zeros((20, 30), bool)
MASK[4:8, 10:14] = True


def scored(score, reason=None, x=10):
    spot = AnomalyMap(np.full((4, 4), score, np.float32), np.array([[1.0, 0, x], [0, 1, 4]]))
    reason = reason or (Reason.ANOMALY if score > 2 else Reason.OK)
    return Finding(reason, checks=(CheckScore("crossmodal", score, 2.0),), map=spot)


def evaluated(*frames, mask=MASK, width=30):
    """Each frame is its kind and its findings."""
    optics = Optics((30, 20), Window(0, 0, 30, 20), 1, uses_colour=True)
    view = SimpleNamespace(mismatch=optics.mismatch, conformed=lambda frame: frame)
    recipe = SimpleNamespace(name="part", sha="00", view=view)
    inspector = SimpleNamespace(recipe=recipe, runtime="cpu", inspect=lambda frame: frames[int(frame.name)][1:])
    colour = np.zeros((20, width, 3), np.uint8)
    cases = (
        Case(Frame(colour, name=str(index), origin=f"{index}.png"), kind, None if kind == "good" else mask)
        for index, (kind, *_) in enumerate(frames)
    )
    return evaluate(inspector, cases)


def test_rates_and_auroc_come_by_kind():
    good = [("good", scored(score)) for score in (1, 1.2, 1.6, 2.5)]
    figures = evaluated(*good, ("hole", scored(5)), ("dent", scored(1.4)), ("dent", scored(3))).to_dict()
    assert (figures["false_reject_rate"], figures["false_reject_reasons"]) == (1 / 4, {"anomaly": 1})
    assert (figures["escape_rate"], figures["image_auroc"]) == pytest.approx((1 / 3, 10 / 12))
    by_kind = {kind: (row["escape_rate"], row["image_auroc"]) for kind, row in figures["by_kind"].items()}
    assert by_kind == {"dent": (0.5, 0.75), "hole": (0, 1)}
    assert figures["pixel_auroc"] == pytest.approx(1 - (2 * 16 / 3) / (7 * 600 - 3 * 16))
    assert figures["by_kind"]["hole"]["aupro_1"] == pytest.approx(1)


@pytest.mark.parametrize("finding", [Finding(Reason.PART_MISSING), scored(0.1, Reason.WRONG_SIZE)])
def test_a_fault_or_a_gross_limit_stops_a_frame_and_outranks_every_score(finding):
    caught = evaluated(("good", scored(1.9)), ("good", scored(1e6)), ("broken", finding))
    assert (caught.overall.image_auroc, caught.overall.escape_rate) == (1, 0)
    scrapped = evaluated(("good", finding), ("dent", scored(9)))
    assert (scrapped.overall.image_auroc, scrapped.false_reject_rate) == (0, 1)


def test_one_bad_part_among_several_stops_the_frame_and_all_are_mapped():
    evaluation = evaluated(("good", scored(1)), ("dent", scored(1.5, x=20), scored(3), scored(0.5, x=0)))
    assert [(outcome.reason, outcome.rank) for outcome in evaluation.bad] == [(Reason.ANOMALY, 1.5)]
    assert evaluation.overall.pixel_ap == 1


def test_the_worst_frames_are_kept_in_order():
    scores = np.random.default_rng(0).permutation(20) / 4
    evaluation = evaluated(*((kind, scored(score)) for kind in ("good", "dent") for score in scores))
    assert [example.outcome.rank * 8 for example in evaluation.worst_good] == [19, 18, 17, 16, 15, 14]
    assert [example.outcome.rank * 8 for example in evaluation.worst_bad] == [0, 1, 2, 3, 4, 5]


def test_what_is_undefined_is_null_and_so_is_its_mean():
    only_good, only_bad = evaluated(("good", scored(1))), evaluated(("dent", scored(3)))
    unmasked = evaluated(("good", scored(3)), ("dent", scored(4)), mask=None)
    figures = json.loads(json.dumps(with_mean({"a": only_good, "b": only_bad, "c": unmasked}), allow_nan=False))
    keys = "false_reject_rate", "escape_rate", "image_auroc", "aupro_30", "frames_without_mask"
    assert [[row[key] for key in keys] for row in figures["categories"].values()] == [
        [0, None, None, None, 0],
        [None, 0, None, 1, 0],
        [1, 0, 1, None, 1],
    ]
    assert figures["false_reject_rate"] is None
    assert with_mean({"a": only_good, "c": unmasked})["false_reject_rate"] == 0.5


def test_a_frame_of_another_size_is_refused_by_name():
    with pytest.raises(InputError, match=r"0\.png: the frame is 31x20"):
        evaluated(("good", scored(1)), width=31)
