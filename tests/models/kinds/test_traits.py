"""Descriptions and names, of marks that are drawn on a plain crop."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from depthgate.models.errors import InputError
from depthgate.models.geometry.crop import Crop, Cutter
from depthgate.models.kinds.naming import NamedDefect, Namer, checked_kind, groups_alike
from depthgate.models.kinds.traits import Spot, described
from depthgate.models.verdict import Defect

SIDE, CELL_PX, PIXEL_MM, TOP_MM = 126, 4, 0.5, 8.0
FOUND = Defect(0, 0, 100, 0, 0, 25, 2.0, "both")
GREY = 140, 140, 140


def usual_part():
    """With a bore in its middle."""
    shape = np.zeros((SIDE, SIDE, 2), np.float32)
    shape[..., 0] = TOP_MM
    shape[96:112, 96:112] = 0
    return np.full((SIDE, SIDE, 3), GREY, np.uint8), shape


CUTTER = Cutter((SIDE, SIDE), PIXEL_MM, 40, TOP_MM, 0.2, np.ones((SIDE, SIDE), bool), None, *usual_part())


def seen(colour=GREY, rise_mm=0.0, at=(50, 50), radii=(6, 6), seed=0, without=None):
    """The description of an ellipse, on a part that is a little darker and higher than usual all over."""
    random, (picture, shape) = np.random.default_rng(seed), usual_part()
    mark = cv2.ellipse(np.zeros((SIDE, SIDE), np.uint8), at, radii, random.uniform(0, 180), 0, 360, 1, -1)
    picture[mark > 0] = colour
    picture = (picture * 0.9 + random.normal(0, 2, picture.shape)).astype(np.uint8)
    shape[..., 0] += rise_mm * mark + 0.3 + random.normal(0, 0.05, mark.shape)
    values = cv2.resize(cv2.GaussianBlur(mark.astype(np.float32), (0, 0), 4), (32, 32), interpolation=cv2.INTER_AREA)
    spot = Spot(values, values > values.max() * 2 / 3, CELL_PX, float(colour != GREY), float(rise_mm != 0))
    crop, cutter = Crop(picture, shape, np.eye(3)), CUTTER
    if without:
        crop, cutter = replace(crop, **{without: None}), replace(cutter, **{f"usual_{without}": None})
    return described(FOUND, spot, crop, cutter)


@pytest.mark.parametrize(
    ("mark", "appearance", "depth_mm"),
    [
        ({"rise_mm": 1.5}, "raised", -1.5),
        ({"rise_mm": -2.0}, "sunk", 2),
        ({"rise_mm": -TOP_MM, "colour": (20, 30, 60)}, "missing", TOP_MM),
        ({"rise_mm": 6.0, "at": (103, 103)}, "extra", -6),
        ({"colour": (80, 80, 80)}, "darker", 0),
        ({"colour": (220, 220, 220)}, "lighter", 0),
        ({"colour": (150, 110, 80)}, "discoloured", 0),
        ({"rise_mm": -2.0, "without": "colour"}, "sunk", 2),
        ({"colour": (80, 80, 80), "without": "shape"}, "darker", None),
    ],
)
def test_a_defect_is_described_by_how_it_differs_from_a_usual_part(mark, appearance, depth_mm):
    defect = seen(**mark)
    assert (defect.appearance, defect.kind) == (appearance, "unknown")
    assert defect.depth_mm == (None if depth_mm is None else pytest.approx(depth_mm, abs=0.3, rel=0.1))
    assert defect.length_mm == pytest.approx(13 * PIXEL_MM, rel=0.15)


@pytest.mark.parametrize(
    "mark", [{"at": (0, 0)}, {"at": (SIDE - 1, SIDE - 1)}, {"at": (63, 63), "radii": (90, 90)}, {"radii": (0, 0)}]
)
def test_a_defect_in_a_corner_or_of_any_size_has_traits(mark):
    assert np.isfinite(seen((60, 60, 60), **mark).traits).sum() == len(seen().traits) > 0


MARKS = {
    "dent": {"rise_mm": -1.5},
    "stain": {"colour": (90, 90, 90)},
    "scratch": {"colour": (70, 70, 70), "radii": (14, 1)},
    "blister": {"rise_mm": 1.5},
}


def traits_of(kind, seed):
    return seen(**MARKS[kind], at=(40 + 3 * seed, 55), seed=seed).traits


def test_like_defects_get_the_examples_name_and_others_stay_unknown():
    namer = Namer([NamedDefect(kind, traits_of(kind, 0)) for kind in ("dent", "stain", "scratch")])
    assert [namer.kind_of(traits_of(kind, 5)) for kind in MARKS] == ["dent", "stain", "scratch", "unknown"]
    assert namer.named((FOUND,)) == (FOUND,)


def test_defects_that_look_alike_are_grouped():
    kinds = ["stain", "dent", "scratch", "dent", "dent", "scratch"]
    groups = groups_alike([traits_of(kind, seed) for seed, kind in enumerate(kinds)])
    assert [sorted(group) for group in groups] == [[1, 3, 4], [2, 5], [0]]


@pytest.mark.parametrize("name", ["", "  ", "x" * 65, "a\x1b[0m", "\ud800"])
def test_a_name_that_cannot_be_shown_is_refused(name):
    with pytest.raises(InputError, match="printable"):
        checked_kind(name)


@pytest.mark.parametrize("typed", ["Éclat  A", " e\u0301clat a", "ÉCLAT\u00a0\uff21"])
def test_a_name_is_the_same_however_it_is_typed(typed):
    assert checked_kind(typed) == "éclat a"
