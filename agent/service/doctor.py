"""Checks a station's set-up, and says how to mend each fault. It changes nothing."""

import ctypes
import os
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.recipe import Recipe
from depthgate.models.resolution import Resolution
from depthgate.models.runtimes.hardware import has_gpu, runtimes_present, why_absent

from ..cameras import CameraLost, EndOfFrames, load_sdk, open_camera
from ..cameras.made_for import filled_in, other_camera, settings_for
from ..config import StationFile
from ..config.plc.mqtt import on_this_machine
from ..plc.mqtt.connection import CONNECT_S, Connection
from ..recipes.store import RecipeBook
from ..record.ids import EPOCH_S
from .control import ask

FIRST_FRAME_S = 10.0
USB_DEVICES = Path("/sys/bus/usb/devices")
TIME_ERROR = 5  # adjtimex(2): the clock is not synchronised
MEND_CAMERA = "plug it into a USB 3 port, close other programs that use it, and check the camera section"


@dataclass(frozen=True)
class Diagnosis:
    check: str
    level: Literal["ok", "warning", "failed"]
    found: str
    mend: str | None = None


def examine(config: StationFile) -> Iterator[Diagnosis]:
    """A running station owns its camera, so it is asked instead."""
    status = _status(config)
    with suppress(InputError, OSError):  # the recipe's own check says why
        recipe = Recipe.read(RecipeBook(config).active())
        config = config.model_copy(update={"camera": filled_in(config.camera, recipe)})
    camera, frame = (_camera_in_use(status), None) if status is not None else _camera(config)
    yield camera
    yield _usb(config)
    yield _runtime(config)
    yield _recipe(config, frame)
    yield from _optics(config)
    yield _broker(config, status)
    yield _disk(config, status)
    yield _clock()


def _status(config: StationFile) -> dict[str, Any] | None:
    """None when no station runs, and empty when one runs but cannot be asked."""
    try:
        return dict(ask(config.state_dir, "status")["status"])
    except InputError:
        return {} if _is_locked(config.state_dir) else None


def _is_locked(state_dir: Path) -> bool:
    """Read from the kernel's list: trying the lock could turn away a station that is starting just then."""
    try:
        return bool(re.search(rf"FLOCK .*:{state_dir.stat().st_ino} ", Path("/proc/locks").read_text()))
    except OSError:
        return False


def _camera_in_use(status: dict[str, Any]) -> Diagnosis:
    if not status:
        found = "left alone, as a station is running but cannot be asked"
        return Diagnosis("camera", "warning", found, "run doctor with sudo, or restart the station if it hangs")
    if trouble := status["alarms"].get("camera"):
        return Diagnosis("camera", "failed", f"the running station reports: {trouble}", MEND_CAMERA)
    if trouble := status["alarms"].get("picture"):
        mend = "restore the light, lens and mounting to what they were at calibration, or calibrate again"
        return Diagnosis("camera", "failed", f"the running station reports: {trouble}", mend)
    if status["state"] == "starting":
        return Diagnosis("camera", "warning", "the station is still starting", "run doctor again once it is ready")
    return Diagnosis("camera", "ok", "the running station is getting frames")


def _camera(config: StationFile) -> tuple[Diagnosis, Frame | None]:
    try:
        frame = _first_frame(config)
    except (CameraLost, InputError) as error:
        return Diagnosis(
            "camera", "failed", str(error), MEND_CAMERA if config.camera.live else "fix camera.source"
        ), None
    channels = " and ".join(name for name in ("colour", "depth") if getattr(frame, name) is not None)
    return Diagnosis("camera", "ok", "{} gives {} at {}x{}".format(frame.origin, channels, *frame.size)), frame


def _first_frame(config: StationFile) -> Frame:
    if config.camera.live:
        load_sdk()
        from ..cameras.realsense.devices import find

        find(config.camera.serial)  # says at once what is not attached
    why, give_up_s = CameraLost("no frame came"), time.monotonic() + FIRST_FRAME_S
    with closing(open_camera(config.camera)) as camera:
        while time.monotonic() < give_up_s:
            try:
                if frame := camera.read(0.2):
                    return frame
            except CameraLost as lost:
                why = lost
            except EndOfFrames:
                break
    raise why


def _usb(config: StationFile) -> Diagnosis:
    """From the kernel's own list, since even asking the SDK sends commands to a camera in use."""
    if not config.camera.live:
        return Diagnosis("usb", "ok", "not used by this source")
    named = (file for file in USB_DEVICES.glob("*/product") if b"RealSense" in file.read_bytes())
    speeds = {file.parent.name: float(file.with_name("speed").read_text()) for file in named}
    if not speeds:
        return Diagnosis("usb", "warning", "no RealSense is on USB", "check its cable, and that lsusb lists it")
    found = ", ".join(f"port {port} runs at {speed:g} Mbit/s" for port, speed in speeds.items())
    if min(speeds.values()) < 5000:
        level: Literal["warning", "failed"] = "failed" if max(speeds.values()) < 5000 else "warning"
        return Diagnosis("usb", level, f"{found}; USB 2 is too slow", "use a USB 3 port and cable, without a hub")
    return Diagnosis("usb", "ok", found)


def _runtime(config: StationFile) -> Diagnosis:
    best = runtimes_present()[0]
    if config.runtime == "auto":
        if has_gpu() and best != "tensorrt":
            return Diagnosis("runtime", "warning", f"auto takes {best}; tensorrt is faster", why_absent("tensorrt"))
        return Diagnosis("runtime", "ok", f"auto takes {best}")
    if cause := why_absent(config.runtime):
        return Diagnosis("runtime", "failed", f"{config.runtime}: {cause}", f"install that, or set runtime: {best}")
    return Diagnosis("runtime", "ok", f"{config.runtime} is present")


def _recipe(config: StationFile, frame: Frame | None) -> Diagnosis:
    try:
        recipe = Recipe.read(RecipeBook(config).active())
    except (InputError, OSError) as error:
        return Diagnosis("recipe", "failed", str(error), "copy it again, or make one with depthgate calibrate")
    mend = "set camera.width, camera.height and the exposure as they were at calibration, or recalibrate"
    if frame and (mismatch := recipe.mismatch(frame) or other_camera(recipe, frame)):
        return Diagnosis("recipe", "failed", mismatch, mend)
    try:
        settings_for(config.camera, recipe)
    except InputError as error:
        return Diagnosis("recipe", "failed", str(error), mend)
    return Diagnosis("recipe", "ok", f"{recipe.name} is whole" + (", and fits the camera" if frame else ""))


def _optics(config: StationFile) -> Iterator[Diagnosis]:
    """From what calibration measured, at this file's frame rate and exposure."""
    try:
        view = Recipe.read(RecipeBook(config).active()).view
    except (InputError, OSError):
        return  # the recipe's own check says why
    resolution = Resolution.of(view, config.camera.fps or 30, config.camera.exposure_us)
    found = " ".join(resolution.in_words())
    if resolution.blur > 2 * resolution.inspected_pixel:
        yield Diagnosis("optics", "warning", found, "shorten camera.exposure_us, add light, and calibrate again")
    else:
        yield Diagnosis("optics", "ok", found)


def _broker(config: StationFile, status: dict[str, Any] | None) -> Diagnosis:
    if (mqtt := config.mqtt) is None:
        return Diagnosis("broker", "ok", "not used")
    where, mend = "{}:{}".format(*mqtt.address), "start the broker, and check mqtt.host, port, password and tls"
    if not (config.may_signal_afar or on_this_machine(mqtt.host)):
        found = f"{where} is another machine, which a replay or a simulation may not signal"
        return Diagnosis("broker", "failed", found, "use a broker on this machine, or set allow_remote_replay")
    if status and (trouble := status["alarms"].get("duplicate_station")):
        return Diagnosis("broker", "failed", trouble, "give each station its own name")
    if status and status["state"] != "starting":  # it may hold a password that only systemd hands out
        trouble = status["alarms"].get("broker")
        return (
            Diagnosis("broker", "failed", trouble, mend) if trouble else Diagnosis("broker", "ok", f"{where} is in use")
        )
    if mqtt.password_credential and "CREDENTIALS_DIRECTORY" not in os.environ:
        return Diagnosis("broker", "warning", "only the service gets the password", "run doctor while the station runs")
    outcomes: list[str | None] = []
    try:
        # Under a name of its own, and with no will, topic or message.
        with closing(Connection(mqtt, f"depthgate-doctor-{secrets.token_hex(4)}", on_change=outcomes.append)) as link:
            link.start()
            trouble = outcomes[0] if link.tried.wait(4 * CONNECT_S) else "no answer"
    except InputError as error:
        trouble = str(error)
    if trouble:
        return Diagnosis("broker", "failed", f"{where}: {trouble}", mend)
    return Diagnosis("broker", "ok", f"{where} lets us in")


def _disk(config: StationFile, status: dict[str, Any] | None) -> Diagnosis:
    folder = next(path for path in (config.state_dir, *config.state_dir.parents) if os.path.exists(path))  # noqa: PTH110
    mend = "free some space, check the disk and its permissions, or move state_dir"
    if status and (trouble := status["alarms"].get("disk")):
        return Diagnosis("disk", "failed", trouble, mend)
    if not status and not (folder.is_dir() and os.access(folder, os.W_OK)):
        return Diagnosis("disk", "failed", f"{folder} is not a folder that this user can write", mend)
    free_mb = shutil.disk_usage(folder).free / 1e6
    found = f"{free_mb:,.0f} MB free in {folder}"
    if free_mb < config.record.min_free_mb:
        return Diagnosis("disk", "failed", f"{found}, less than record.min_free_mb", mend)
    return Diagnosis("disk", "ok", found)


def _clock() -> Diagnosis:
    now, mend = time.strftime("%Y-%m-%d %H:%M %Z"), "run timedatectl set-ntp true, with a time server in reach"
    if time.time() < EPOCH_S:
        return Diagnosis("clock", "failed", f"it reads {now}, so it was never set", mend)
    # A zeroed struct timex changes nothing, and only asks.
    if ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(512)) in (TIME_ERROR, -1):
        return Diagnosis("clock", "warning", f"{now}, not synchronised: recorded times will drift", mend)
    return Diagnosis("clock", "ok", f"{now}, synchronised")
