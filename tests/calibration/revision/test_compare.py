from dataclasses import replace

from depthgate.calibration.revision.compare import Comparison, Known, compare, replay
from depthgate.calibration.revision.renew import renew_plane, with_threshold
from depthgate.calibration.revision.same_weights import reseated
from depthgate.models.inspector import Inspector
from depthgate.models.verdict import Verdict


def test_a_known_part_is_told_from_its_neighbour_by_its_place(cookie_recipe, photo):
    old = Inspector.open(cookie_recipe)
    frames = [photo(("cookie", "good", -45, 0, 0), ("cookie", "hole", 45, 0, 0), seed=3)]
    kept = [Known("left", True, frames, (-45, 0)), Known("right", False, frames, (45, 0))]
    comparison = Comparison(replay(old, reseated(old, with_threshold(old.recipe, 1e4)), kept))
    assert [part.old for part in comparison.parts] == [Verdict.PASS, Verdict.REJECT]
    assert comparison.escapes == ["right"]


def test_frames_from_before_the_camera_moved_still_show_an_escape(cookie_recipe, photo):
    old, bad = Inspector.open(cookie_recipe), photo(("cookie", "hole", 0, 0, 0), seed=3)
    moved = renew_plane(old.recipe, [replace(bad, depth_unit_mm=bad.depth_unit_mm * 1.03)])
    assert moved.view.detect(bad).trouble
    kept = [Known("hole", False, [bad])]
    assert replay(old, reseated(old, moved), kept)[0].new is Verdict.REJECT
    comparison = compare(old, reseated(old, with_threshold(moved, 1e4)), kept)
    assert (comparison.escapes, bool(comparison.marks.lost)) == (["hole"], True)


def test_wider_limits_are_blinder_at_the_same_threshold(cookie_recipe):
    old = Inspector.open(cookie_recipe)
    view = old.recipe.view
    measures = view.limits.measures | {"mean_height": (1.0, 99.0), "lightness": (1.0, 255.0)}
    wide = replace(old.recipe, view=replace(view, limits=replace(view.limits, measures=measures)))
    why = compare(old, reseated(old, wide), ()).why_blinder()
    assert "a gain in height of" in why
    assert "its limits of lightness are 1 to 255" in why
