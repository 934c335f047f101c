"""A recipe runs the camera as its frames were taken, whichever release took them."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from depthgate.agent.cameras.made_for import read_made_for, require_same_camera, settings_for, write_made_for
from depthgate.agent.config.camera import CameraSettings
from depthgate.models.errors import InputError
from depthgate.models.recipe import MadeFor

LIVE = CameraSettings(source="realsense")


def recipe_for(camera):
    return SimpleNamespace(name="cookie", checks=(), camera=camera)


@pytest.fixture
def captured(tmp_path, marked):
    def capture(settings):
        write_made_for(tmp_path, settings, replace(marked(1), camera_serial="0123"))
        return read_made_for(tmp_path)

    return capture


def test_a_new_capture_holds_the_defaults_that_it_was_taken_with(captured):
    camera = captured(CameraSettings(source="realsense", gamma=200))
    assert camera == MadeFor("0123", depth_exposure_us=4000, depth_unit_mm=0.1, preset="default", gamma=200)
    settings = settings_for(LIVE, recipe_for(camera))
    assert (settings.depth_exposure_us, settings.depth_unit_mm, settings.gamma) == (4000, 0.1, 200)


@pytest.mark.parametrize(
    "camera", [MadeFor("0123", exposure_us=4000), MadeFor("0123", depth_unit_mm=0.1, preset="default")]
)
def test_a_capture_for_a_recipe_is_taken_with_its_settings(captured, camera):
    again = captured(settings_for(LIVE, recipe_for(camera)))
    assert again == camera


@pytest.mark.parametrize(("key", "value"), [("preset", "default"), ("depth_unit_mm", 0.1), ("sharpness", 0)])
def test_a_station_file_cannot_change_them_under_a_recipe(key, value):
    with pytest.raises(InputError, match=f"camera.{key}: is {value}, but cookie was made for the camera's default"):
        settings_for(CameraSettings(source="realsense", **{key: value}), recipe_for(MadeFor("0123")))


def test_an_old_recipe_that_names_no_camera_takes_the_station_files_settings_and_else_the_factorys(captured):
    recipe = recipe_for(MadeFor(known=False))
    settings = settings_for(CameraSettings(source="realsense", depth_exposure_us=3000, gain=5), recipe)
    assert (settings.depth_exposure_us, settings.gain) == (3000, 5)
    assert (settings.depth_unit_mm, settings.preset) == ("factory", "factory")
    require_same_camera(captured(settings), recipe)
