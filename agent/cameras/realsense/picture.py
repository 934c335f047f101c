"""Setting all that shapes a RealSense's pictures. A camera keeps what any program set until its power is cut."""

import math
from typing import NamedTuple

import pyrealsense2 as rs

from ...config.camera import FACTORY, CameraSettings
from ..camera import CameraLost
from .depth_unit import set_depth_unit
from .devices import Stream
from .sdk import Sdk

COLOUR_EXPOSURE_UNIT_US = 100  # of a separate colour sensor; a depth sensor counts microseconds

_serials_with_preset: set[str] = set()  # the cameras that this process has given a preset


class Exposures(NamedTuple):
    colour_us: float
    depth_us: float


def reboot_to_undo_preset(device: Sdk, serial: str, settings: CameraSettings) -> None:
    """No preset holds the depth tuning that a camera starts with. Raises CameraLost if it had to reboot."""
    if settings.preset == FACTORY and serial in _serials_with_preset:
        _serials_with_preset.remove(serial)
        device.hardware_reset()
        raise CameraLost("the camera is rebooting, to get its factory preset back")


def set_depth_mode(serial: str, colour: Stream, depth: Stream, settings: CameraSettings) -> None:
    """Call this once the sensors are open and before they start. A preset depends on the open mode."""
    # These vary the exposure or the projector from frame to frame. While HDR is on, other options are refused.
    for mode in (rs.option.hdr_enabled, rs.option.emitter_always_on, rs.option.emitter_on_off):
        if depth.sensor.supports(mode) and depth.sensor.get_option(mode):
            depth.sensor.set_option(mode, 0)
    _set_preset(serial, depth.sensor, settings.preset or "default")
    set_depth_unit(colour, depth, settings)  # after the preset, which resets it


def fix_picture(colour: Stream, depth: Stream, settings: CameraSettings) -> Exposures:
    """Turn off all that would make one good part look unlike the next, and set the rest."""
    option = rs.option
    for sensor in (depth.sensor, colour.sensor):
        # Exposure priority is the freedom to lower the frame rate in poor light.
        for auto in (option.enable_auto_exposure, option.enable_auto_white_balance, option.auto_exposure_priority):
            _set_flag(sensor, auto, False)
        _set_flag(sensor, option.global_time_enabled, True)

    exposures = exposures_of(colour, depth, settings)
    _set_value(depth.sensor, option.exposure, exposures.depth_us)
    _set_option(depth.sensor, option.gain, "depth_gain", settings.depth_gain)
    _set_flag(depth.sensor, option.emitter_enabled, True)
    _set_option(depth.sensor, option.laser_power, "laser_power_mw", settings.laser_power_mw)

    if not colour.on_depth_sensor:
        _set_value(colour.sensor, option.exposure, exposures.colour_us / COLOUR_EXPOSURE_UNIT_US)
    if not colour.on_depth_sensor or settings.gain is not None:
        _set_option(colour.sensor, option.gain, "gain", settings.gain)
    _set_option(colour.sensor, option.white_balance, "white_balance_k", settings.white_balance_k)
    for key in ("gamma", "contrast", "saturation", "sharpness"):
        _set_option(colour.sensor, getattr(option, key), key, getattr(settings, key))
    for key in ("brightness", "hue"):
        _set_option(colour.sensor, getattr(option, key), key, None)
    return exposures


def exposures_of(colour: Stream, depth: Stream, settings: CameraSettings) -> Exposures:
    """What these settings mean on this camera. It changes nothing."""
    period_us = 1e6 / colour.profile.fps()

    def exposure_us(sensor: Sdk, key: str, wanted_us: float | None, unit_us: int = 1) -> float:
        """The whole frame period, if the sensor has no such setting."""
        return _value_for(sensor, rs.option.exposure, key, wanted_us, unit_us, period_us) or period_us

    depth_us = exposure_us(depth.sensor, "depth_exposure_us", settings.wanted_depth_exposure_us)
    if not colour.on_depth_sensor:
        return Exposures(
            exposure_us(colour.sensor, "exposure_us", settings.exposure_us, COLOUR_EXPOSURE_UNIT_US), depth_us
        )
    shared_us = exposure_us(depth.sensor, "exposure_us", settings.exposure_us) if settings.exposure_us else depth_us
    return Exposures(shared_us, shared_us)


def _set_preset(serial: str, sensor: Sdk, preset: str) -> None:
    if preset == FACTORY:
        return
    if not sensor.supports(rs.option.visual_preset):
        if preset == "default":  # outside advanced mode, no program can have changed the tuning
            return
        raise CameraLost("camera.preset: this camera has none; turn on advanced mode in RealSense Viewer")
    _serials_with_preset.add(serial)
    # Only the default one sets everything; the others change what is there.
    for name in dict.fromkeys(["default", preset]):
        try:
            sensor.set_option(rs.option.visual_preset, int(getattr(rs.rs400_visual_preset, name)))
        except RuntimeError as error:
            raise CameraLost(
                f"camera.preset: the camera refuses {name}; if that lasts, use {FACTORY}: {error}"
            ) from None


def _set_option(sensor: Sdk, option: Sdk, key: str, wanted: float | None) -> None:
    if (value := _value_for(sensor, option, key, wanted)) is not None:
        _set_value(sensor, option, value)


def _value_for(
    sensor: Sdk, option: Sdk, key: str, wanted: float | None, unit: int = 1, limit: float = math.inf
) -> float | None:
    """What was asked for, or else the factory value. None if the sensor has no such option and none was asked for."""
    if not sensor.supports(option):
        if wanted is not None:
            raise CameraLost(f"camera.{key}: this camera has no such setting")
        return None
    allowed = sensor.get_option_range(option)
    lowest = allowed.min * unit
    highest = min(allowed.max * unit, limit)
    value: float = min(allowed.default * unit, highest) if wanted is None else wanted
    if not lowest <= value <= highest:
        raise CameraLost(f"camera.{key}: must be from {lowest:.0f} to {highest:.0f} on this camera at this frame rate")
    return value


def _set_value(sensor: Sdk, option: Sdk, value: float) -> None:
    """Rounded down to one of the option's steps."""
    if sensor.supports(option):
        allowed = sensor.get_option_range(option)
        sensor.set_option(option, value - (value - allowed.min) % (allowed.step or 1))


def _set_flag(sensor: Sdk, option: Sdk, on: bool) -> None:
    if sensor.supports(option):
        sensor.set_option(option, float(on))
