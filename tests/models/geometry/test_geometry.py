import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from depthgate.calibration.view.plane import ransac
from depthgate.models.camera.lens import Lens, Window
from depthgate.models.defects import score_of
from depthgate.models.geometry.optics import every
from depthgate.models.geometry.plane import Plane

LENS = Lens(640, 480, 600, 590, 322, 238)
tilts = st.floats(-0.5, 0.5)


def plane_of(across, down, distance_mm=400):
    normal = np.array([across, down, 1])
    return Plane(tuple((normal / np.linalg.norm(normal)).tolist()), distance_mm)


@given(tilts, tilts, st.floats(-80, 80), st.floats(-80, 80), st.floats(0, 60))
def test_a_point_over_a_tilted_belt_gets_its_own_place_and_height(across, down, x_mm, y_mm, height_mm):
    plane = plane_of(across, down)
    origin = np.array([0, 0, plane.distance_mm / plane.normal[2]])
    x, y, z = origin + (x_mm, y_mm) @ plane.axes - height_mm * np.array(plane.normal)
    column, row = LENS.project(x / z, y / z)
    assert plane.place_mm(LENS, column, row, height_mm) == pytest.approx((x_mm, y_mm), abs=0.01)
    height = plane.height_mm(LENS, np.full((1, 1), z, np.float32), Window(round(column), round(row), 1, 1))
    assert height.item() == pytest.approx(height_mm, abs=0.5)


@given(tilts, tilts, st.floats(0.05, 2), st.floats(0, 0.5))
def test_ransac_finds_the_belt_under_clutter(across, down, noise_mm, clutter):
    rng, plane = np.random.default_rng(0), plane_of(across, down)
    heights = rng.normal(0, noise_mm, 1500) + (rng.random(1500) < clutter) * rng.uniform(15, 80, 1500)
    points = rng.uniform(-150, 150, (1500, 2)) @ plane.axes + np.outer(400 - heights, plane.normal)
    found, _ = ransac(points, rng)
    assert found.normal == pytest.approx(plane.normal, abs=0.005)
    assert found.distance_mm == pytest.approx(400, abs=0.4)


@given(st.integers(1, 9), st.integers(1, 40), st.integers(1, 40))
def test_every_picks_the_pixels_that_slicing_does(step, width, height):
    image = np.random.default_rng(0).integers(256, size=(height + 3, width + 3, 3), dtype=np.uint8)[3:, 2:-1]
    assert np.array_equal(every(image, step), image[::step, ::step])


maps = arrays(np.float32, (9, 9), elements=st.floats(0, 8, width=32))


@given(maps, maps, st.floats(0, 30))
def test_raising_a_map_anywhere_never_lowers_its_score(values, more, least_cells):
    assert score_of(values + more, least_cells) >= score_of(values, least_cells)


def test_the_score_is_the_level_of_the_highest_area_that_is_large_enough():
    values = np.zeros((9, 9), np.float32)
    values[0, 0], values[5:7, 5:8] = 9, 3
    assert [score_of(values, least) for least in (0, 2, 6, 7)] == [9, 3, 3, 0]
