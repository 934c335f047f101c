import numpy as np
import pytest

from depthgate.calibration.marks import KINDS, Mark, marked_frames, marks_for
from depthgate.calibration.proof import Proof
from depthgate.models.camera.lens import Window


def test_each_mark_has_its_stated_size_and_changes_only_what_its_kind_does(cookie_calibration, photo):
    view, frame = cookie_calibration.recipe.view, photo(("cookie", "good", 0, 0, 0))
    marks = [mark for mark in marks_for(view) if 4 < mark.size < 12]
    assert {mark.kind for mark in marks} == set(KINDS)
    for marked in marked_frames(view, [(frame, view.detect(frame).parts[0])], marks):
        colour = np.abs(marked.frame.colour.astype(int) - frame.colour).max(2) > 8
        sunk_mm = marked.frame.depth - frame.depth_mm(Window(0, 0, *frame.size))
        shape = sunk_mm > max(sunk_mm.max() / 2, 0.1)
        kind, size = marked.mark
        assert (colour.any(), shape.any()) == (kind != "dent", kind in ("dent", "missing piece"))
        if kind != "missing piece":  # half of that one lies beside the part
            assert np.sqrt((colour | shape).sum() * 4 / np.pi) / 2.7 == pytest.approx(size, rel=0.25)


def test_the_summary_gives_the_smallest_marks_that_a_real_fit_stopped(cookie_calibration):
    marks = cookie_calibration.recipe.checks[0].marks
    assert set(marks) == set(KINDS)
    assert all(1 <= size <= 10 for kind, size in marks.items() if kind != "spot")
    assert marks["spot"] is not None  # a dark one looks like the biscuit's chips, and 32 parts show few of those
    assert f"a dent of {marks['dent']:g} mm" in " ".join(cookie_calibration.summary)


def test_a_size_counts_only_if_every_larger_one_is_stopped_too():
    proof = Proof({Mark("spot", size): score for size, score in {1: 3, 2: 1, 4: 3, 8: np.inf}.items()})
    assert (proof.smallest_stopped(2), proof.why_blind(2)) == ({"spot": 4}, None)


def test_a_recipe_that_passes_most_gross_marks_is_blind():
    proof = Proof({Mark(kind, 20): score for kind, score in zip(KINDS, (1, 1, 1, 9), strict=True)})
    assert "would pass a spot or a dent or a missing piece a third" in proof.why_blind(2)
