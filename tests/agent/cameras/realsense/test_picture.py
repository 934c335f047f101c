"""The camera's options, through the real SDK. Its software device is given the rules of a D400's source code."""

from dataclasses import replace

import numpy as np
import pyrealsense2 as rs
import pytest

from depthgate.agent.cameras.realsense import picture

from live_camera import next_frame, until_lost

AS_BEFORE = {"depth_exposure_us": "factory", "depth_unit_mm": "factory", "preset": "factory"}


@pytest.fixture
def d455(software_camera, marked, monkeypatch):
    """d455(frame): a streaming camera. Its `presets` are those that it was given."""
    set_option, presets = rs.options.set_option, []

    def is_hdr(sensor):
        return sensor.supports(rs.option.hdr_enabled) and sensor.get_option(rs.option.hdr_enabled)

    def set_as_a_d400(sensor, option, value):
        if option == rs.option.enable_auto_exposure and is_hdr(sensor):
            raise RuntimeError("Auto Exposure cannot be set while HDR is enabled")
        if option == rs.option.visual_preset:
            presets.append(rs.rs400_visual_preset(value).name)
            set_option(sensor, rs.option.depth_units, 0.001)
            set_as_a_d400(sensor, rs.option.enable_auto_exposure, 1)
        set_option(sensor, option, value)

    def make(frame=None, **kind):
        frame = frame or marked(1)
        device = software_camera(frame, d455=True, **kind).plug().show(frame)
        device.presets = presets
        return device

    monkeypatch.setattr(rs.options, "set_option", set_as_a_d400)
    monkeypatch.setattr(picture, "_serials_with_preset", set())
    return make


def test_by_default_depth_comes_in_tenths_of_a_millimetre_with_a_short_exposure(d455, opened):
    device = d455()
    frame = next_frame(opened(warm_up_frames=0))
    assert (frame.depth_unit_mm, frame.depth[0, 0]) == (0.1, 3001)
    assert options(device.sensors["depth"], "exposure", "enable_auto_exposure") == [4000, 0]


def test_the_default_exposure_leaves_time_for_the_readout_at_a_high_rate(d455, opened):
    device = d455(fps=300)
    next_frame(opened(fps=300, warm_up_frames=0))
    assert options(device.sensors["depth"], "exposure") == [2133]


@pytest.mark.parametrize(("distance_mm", "rows", "unit_mm"), [(8000, 48, 1.0), (400, 10, 0.1)])
def test_depth_is_coarse_only_where_the_scene_is_too_far_for_fine_steps(
    d455, opened, marked, distance_mm, rows, unit_mm
):
    depth = np.zeros((48, 80), np.uint16)
    depth[:rows] = distance_mm
    d455(replace(marked(1), depth=depth, depth_unit_mm=1.0))
    frame = next_frame(opened(warm_up_frames=0))
    assert (frame.depth_unit_mm, frame.depth[0, 0] * unit_mm) == (unit_mm, distance_mm)


def test_nothing_that_the_viewer_left_behind_reaches_the_picture(d455, opened):
    device = d455()
    depth, colour = device.sensors["depth"], device.sensors["colour"]
    factory = {
        depth: {"hdr_enabled": 0, "emitter_on_off": 0, "emitter_always_on": 0, "emitter_enabled": 1, "gain": 16},
        colour: {"gamma": 300, "contrast": 50, "saturation": 64, "sharpness": 50, "brightness": 0, "hue": 0},
    }
    for sensor, values in factory.items():
        for name, value in values.items():
            sensor.set_option(getattr(rs.option, name), value + 1)
    next_frame(opened(warm_up_frames=0))
    for sensor, values in factory.items():
        assert options(sensor, *values) == list(values.values())
    assert device.presets == ["default"]


def test_each_key_reaches_its_option(d455, opened):
    device, colour = d455(), {"gamma": 200, "contrast": 40, "saturation": 30, "sharpness": 0}
    frame = next_frame(opened(**colour, preset="high_accuracy", depth_gain=32, depth_unit_mm=0.5, warm_up_frames=0))
    assert options(device.sensors["colour"], *colour) == list(colour.values())
    assert options(device.sensors["depth"], "gain") == [32]
    assert (device.presets, frame.depth_unit_mm, frame.depth[0, 0]) == (["default", "high_accuracy"], 0.5, 600)


@pytest.mark.parametrize(("one_sensor", "unit_mm"), [(False, 1.0), (True, 0.1)])
def test_factory_settings_are_restored_whatever_was_set_before(d455, opened, one_sensor, unit_mm):
    device = d455(one_sensor=one_sensor)
    device.sensors["depth"].set_option(rs.option.depth_units, 0.0005)
    assert next_frame(opened(**AS_BEFORE, warm_up_frames=0)).depth_unit_mm == unit_mm
    assert (options(device.sensors["depth"], "exposure"), device.presets) == ([33000], [])


def test_going_back_from_a_preset_to_none_reboots_the_camera_once(d455, opened, monkeypatch):
    reboots = []
    monkeypatch.setattr(rs.device, "hardware_reset", lambda device: reboots.append(1))
    d455()
    for settings in (AS_BEFORE, {}, AS_BEFORE, AS_BEFORE):
        camera = opened(**settings, warm_up_frames=0)
        next_frame(camera)
        camera.close()
    assert reboots == [1]


def options(sensor, *names):
    return [sensor.get_option(getattr(rs.option, name)) for name in names]


def test_the_picture_is_held_fixed_in_each_sensors_own_units(software_camera, opened, marked):
    device = software_camera(marked(1)).plug().show(marked(1))
    colour, depth = device.sensors["colour"], device.sensors["depth"]
    colour.set_option(rs.option.gain, 5)  # left behind by another program
    next_frame(opened(exposure_us=4000, white_balance_k=5004, depth_exposure_us=3000, warm_up_frames=0))
    assert options(colour, "exposure", "white_balance", "gain") == [40, 5000, 64]
    assert options(colour, "enable_auto_exposure", "enable_auto_white_balance", "auto_exposure_priority") == [0, 0, 0]
    assert options(depth, "exposure", "enable_auto_exposure") == [3000, 0]


def test_colour_may_sit_on_the_depth_sensor_as_on_a_d405(software_camera, opened, marked):
    device = software_camera(marked(1), one_sensor=True).plug().show(marked(4))
    frame = next_frame(opened(exposure_us=5000, depth_gain=20, warm_up_frames=0))
    assert (frame.colour[0, 0, 0], frame.depth[0, 0]) == (4, 3004)
    assert options(device.sensors["depth"], "exposure", "gain") == [5000, 20]


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"width": 1280, "height": 720}, "at 30 fps on USB 3.2 it offers 64x48"),
        ({"fps": 90}, "at 90 fps on USB 3.2 it offers nothing"),
        ({"exposure_us": 50_000}, "camera.exposure_us: must be from 100 to 33333"),
        ({"white_balance_k": 100}, "camera.white_balance_k: must be from 2800 to 6500"),
        ({"gamma": 200}, "camera.gamma: this camera has no such setting"),
        ({"preset": "high_accuracy"}, "camera.preset: this camera has none"),
        ({"depth_unit_mm": 1}, "camera.depth_unit_mm: the camera keeps 0.1, not 1"),
    ],
)
def test_what_the_camera_cannot_do_is_named(software_camera, opened, marked, settings, why):
    software_camera(marked(1)).plug().show(marked(1))
    assert until_lost(opened(warm_up_frames=0, **settings), why) == []
