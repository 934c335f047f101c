import cv2
import numpy as np
import pytest

from depthgate.models.errors import InputError
from depthgate.models.methods.bank import features as bank_features
from depthgate.models.methods.bank.features import FEATURES, Heights, features_for, features_named
from depthgate.models.methods.bank.fpfh import fpfh


def test_case_spaces_order_and_repeats_do_not_matter():
    assert features_named(" FPFH + iNet+fpfh ") == ("inet", "fpfh")


@pytest.mark.parametrize(("text", "named"), [("inet+surf", "'surf'"), ("inet+", "''"), ("", "''")])
def test_an_unknown_feature_is_refused_with_the_choices(text, named):
    with pytest.raises(InputError, match=f"{named} is not a feature.*inet-depth"):
        features_for(text, True, True)


def test_the_default_is_what_the_frames_allow():
    defaults = [features_for(None, colour, depth) for colour, depth in ((True, True), (True, False), (False, True))]
    assert defaults == [("inet", "fpfh"), ("inet",), ("fpfh",)]


def test_a_feature_without_its_modality_is_refused_by_name():
    with pytest.raises(InputError, match="hog needs depth"):
        features_for("inet+hog", True, False)
    with pytest.raises(InputError, match="inet needs colour"):
        features_for("inet+hog", False, True)


def test_a_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setattr(bank_features, "find_spec", lambda _: None)
    assert features_named("raw+sift")
    with pytest.raises(InputError, match=r"fpfh needs .*\[bank\]"):
        features_named("raw+fpfh")


@pytest.mark.parametrize("name", ["raw", "hog", "sift", "fpfh"])
def test_a_bump_shows_in_the_patch_where_it_is(name):
    y, x = np.indices((64, 96), np.float32)
    ramp, patches = 0.2 + x / 200 + y / 900, np.arange(8 * 12)[5:]
    bumped = ramp + 0.1 * np.exp(-((x - 67.5) ** 2 + (y - 19.5) ** 2) / 12)
    plain, marked = (FEATURES[name].describe(Heights(level, 60, patches)) for level in (ramp, bumped))
    assert plain.shape == (len(patches), FEATURES[name].width)
    row, column = divmod(patches[np.linalg.norm(marked - plain, axis=1).argmax()], 12)
    assert max(abs(row - 2), abs(column - 8)) <= (name == "sift")  # whose window is two patches wide


@pytest.mark.parametrize("name", ["raw", "hog", "sift", "fpfh"])
def test_a_flat_picture_gives_finite_features(name):
    assert np.isfinite(FEATURES[name].describe(Heights(np.zeros((32, 32), np.float32), 60, np.arange(3)))).all()


def by_the_definition(points, for_normal, for_histogram):
    """Rusu's frame of u, v and w, a pair at a time."""
    apart = np.linalg.norm(points[:, None] - points, axis=2)
    order = apart.argsort(1)
    normals = np.array([np.linalg.eigh(np.cov(points[near].T))[1][:, 0] for near in order[:, :for_normal]])
    normals *= np.sign(normals[:, 2:])
    simple = np.zeros((len(points), 3, 11))
    for point, near in enumerate(order[:, 1:for_histogram]):
        for other in near:
            line, u, target = (points[other] - points[point]) / apart[point, other], normals[point], normals[other]
            if abs(u @ line) < abs(target @ line):
                line, u, target = -line, target, u
            v = np.cross(line, u) / np.linalg.norm(np.cross(line, u))
            angles = np.array([np.arctan2(np.cross(u, v) @ target, u @ target) / np.pi, v @ target, u @ line])
            simple[point, [0, 1, 2], ((angles + 1) * 5.5).astype(int)] += 100 / len(near)
    around = [
        np.average(simple[near], 0, apart[point, near] ** -2) for point, near in enumerate(order[:, 1:for_histogram])
    ]
    return (simple + around).reshape(-1, 33)


def test_fpfh_is_its_definition():
    # No two of these have the same neighbours, and so the same normal, when rounding would say which end is the source.
    points = np.random.default_rng(1).normal(0, (5, 5, 3), (60, 3))
    assert np.abs(fpfh(points, 16, 20) - by_the_definition(points, 16, 20)).max() < 1e-3


def test_fpfh_does_not_change_when_the_cloud_is_moved_turned_or_scaled():
    x, y = np.random.default_rng(0).uniform(-10, 10, (2, 600))
    points = np.column_stack([x, y, 2 * np.sin(x / 3) * np.cos(y / 4)])
    moved = 3 * points @ cv2.Rodrigues(np.array([0.2, -0.1, 2.0]))[0].T + (5, -40, 9)
    assert np.abs(fpfh(moved, 30, 100) - fpfh(points, 30, 100)).mean() < 0.02
