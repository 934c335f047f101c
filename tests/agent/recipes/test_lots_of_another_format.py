"""Teaching from 16-bit pictures, from frames of another size, and for a recipe that does not know its camera."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from depthgate.agent.config.cell import CellSettings
from depthgate.agent.recipes import good_frames, teaching
from depthgate.agent.recipes.lots import Lot
from depthgate.agent.recipes.recalibration import Recalibration
from depthgate.calibration.marks import SPOT, Mark, marked_frames
from depthgate.calibration.progress import silent
from depthgate.calibration.revision.compare import Known
from depthgate.calibration.revision.renew import options_of
from depthgate.calibration.revision.screening import Screening
from depthgate.calibration.samples import Samples
from depthgate.calibration.taught import digest_of, frame_of
from depthgate.models.inspector import Inspector
from depthgate.models.recipe import MadeFor


@pytest.fixture(scope="module")
def frames(recipe):
    return [frame_of(recipe, taught) for taught in recipe.taught.frames[:3]]


@pytest.fixture
def without_fitting(monkeypatch):
    """A fit gives back the recipe that it would have started from."""
    for name in ("refit", "refit_checks"):
        monkeypatch.setattr(teaching, name, lambda old, *_, **__: old)


def deep(frame, bits):
    """As a reader gives it that has guessed its bits wrongly."""
    return replace(frame, colour=frame.colour // 16, deep_colour=frame.colour.astype(np.uint16) << (bits - 8))


def with_bits(recipe, bits):
    return replace(recipe, view=replace(recipe.view, colour_bits=bits), made=replace(recipe.made, parts=3))


@pytest.mark.parametrize(("old_bits", "lot_bits"), [(12, 16), (16, 12)])
def test_a_new_fit_takes_the_bits_of_its_lot(recipe, frames, tmp_path, without_fitting, old_bits, lot_bits):
    old, lot = with_bits(recipe, old_bits), Lot(Samples([deep(frame, lot_bits) for frame in frames]))
    config = SimpleNamespace(state_dir=tmp_path, runtime="cpu", cell=CellSettings())
    screening = Recalibration(config, "cookie", old, "fresh", "ann").screen(lot)
    assert list(map(digest_of, screening.good)) == list(map(digest_of, frames))
    in_use = SimpleNamespace(recipe=old)
    new, _ = teaching.Teaching(tmp_path, "cookie", in_use, lot, screening, {}, silent).from_lot_alone()
    assert options_of(new).colour_bits == lot_bits


def test_a_made_mark_shows_on_a_16_bit_picture(recipe, frames):
    view = with_bits(recipe, 12).view
    [part] = view.detect(frames[0]).parts
    seen = []
    for frame in (frames[0], deep(frames[0], 12)):
        marked = next(marked_frames(view, [(frame, part)], [Mark(SPOT, 5)]))
        seen.append(digest_of(view.conformed(marked.frame)))
    assert seen[0] == seen[1] != digest_of(frames[0])


def test_a_frame_of_the_last_capture_is_known_for_one_that_was_taught(recipe, frames, tmp_path, monkeypatch):
    monkeypatch.setattr(good_frames, "last_capture", lambda *_: Samples([deep(frames[0], 12)]))
    [passed] = good_frames.passed_by(Inspector(with_bits(recipe, 12), "cpu"), tmp_path)
    assert digest_of(passed) == recipe.taught.frames[0].digest


def test_a_marked_frame_is_taught_only_under_the_digest_that_its_mark_names(frames, tmp_path, monkeypatch):
    marked = [replace(frames[0], depth=None), replace(frames[1], colour=frames[1].colour[:-4], depth=None)]
    monkeypatch.setattr(good_frames, "kept_set", lambda *_: [Known("", True, [frame]) for frame in marked])
    monkeypatch.setattr(good_frames, "_shows_one_part", lambda *_: True)
    assert good_frames.marked_good(tmp_path, "cookie", SimpleNamespace(size=marked[0].size)) == marked[:1]


def test_a_recipe_that_does_not_know_its_camera_is_added_to_and_learns_it(recipe, frames, tmp_path, without_fitting):
    in_use = SimpleNamespace(recipe=replace(recipe, camera=MadeFor(known=False)))
    lot = Lot(Samples(frames), MadeFor("0123"))
    new, change = teaching.Teaching(tmp_path, "cookie", in_use, lot, Screening(frames), {}, silent).with_lot_added()
    assert (new.camera, change) == (MadeFor("0123"), "0 good parts added")
