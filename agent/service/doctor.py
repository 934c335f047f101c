"""Checks a station's set-up, and says how to mend each fault. It changes nothing but the engine cache."""

import ctypes
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.recipe import Recipe

from ..cameras import CameraLost, EndOfFrames, check_camera, open_camera
from ..cameras.made_for import filled_in, other_camera, settings_for
from ..config import StationFile
from ..config.camera import CameraSettings
from ..config.plc.mqtt import MqttSettings
from ..plc.mqtt.connection import CONNECT_S, Connection
from ..recipes.file_edits import FileEdits
from ..recipes.store import RecipeStore
from ..record.ids import EPOCH_S
from ..record.state_folder import is_locked
from .control import ask
from .diagnosis import Diagnosis, Level, StationStatus
from .doctor_backup import check_backup
from .doctor_links import check_links
from .doctor_optics import check_optics
from .doctor_runtime import check_runtime

FIRST_FRAME_S = 10.0
USB_DEVICES = Path("/sys/bus/usb/devices")
USB_3_MBIT = 5000
TIME_ERROR = 5  # adjtimex(2): the clock is not synchronised
MEND_CAMERA = "plug it into a USB 3 port or the network, close other programs that use it, and check the camera section"


def examine(config: StationFile) -> Iterator[Diagnosis]:
    """A running station owns its camera, so it is asked instead."""
    status = _status(config)
    recipe, unreadable = None, ""
    try:
        store = RecipeStore(config)
        recipe = Recipe.read(store.active_file()) if store.has_active() else None
    except (InputError, OSError) as error:
        unreadable = str(error)
    settings = filled_in(config.camera, recipe) if recipe else config.camera

    camera, frame = _camera(settings) if status is None else (_camera_in_use(status), None)
    yield camera
    yield _usb(settings)
    yield check_runtime(config.runtime, recipe.path if recipe else None, status)
    if recipe:
        yield _recipe(config, recipe, frame, running=status is not None)
        yield check_optics(recipe, settings, may_ask_camera=status is None)
    elif not unreadable:
        yield Diagnosis("recipe", "warning", "there is none yet", "run the station, and set one up on its page")
    else:
        yield Diagnosis("recipe", "failed", unreadable, "copy it again, or make one with depthgate calibrate")
    yield _broker(config, status)
    yield from check_links(config, status)
    yield _disk(config, status)
    yield _clock()
    yield check_backup(config.state_dir)


def _status(config: StationFile) -> StationStatus:
    try:
        return dict(ask(config.state_dir, "status")["status"])
    except InputError:
        return {} if is_locked(config.state_dir) else None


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


def _camera(settings: CameraSettings) -> tuple[Diagnosis, Frame | None]:
    try:
        frame = _first_frame(settings)
    except (CameraLost, InputError) as error:
        mend = MEND_CAMERA if settings.live else "fix camera.source"
        return Diagnosis("camera", "failed", str(error), mend), None
    channels = " and ".join(name for name in ("colour", "depth") if getattr(frame, name) is not None)
    width, height = frame.size
    return Diagnosis("camera", "ok", f"{frame.origin} gives {channels} at {width}x{height}"), frame


def _first_frame(settings: CameraSettings) -> Frame:
    check_camera(settings)
    if settings.kind == "realsense":
        from ..cameras.realsense.devices import find_device

        find_device(settings.serial)  # says at once what is not attached
    failure = CameraLost("no frame came")
    give_up_s = time.monotonic() + FIRST_FRAME_S
    with closing(open_camera(settings)) as camera:
        while time.monotonic() < give_up_s:
            try:
                if frame := camera.read(0.2):
                    return frame
            except CameraLost as lost:
                failure = lost
            except EndOfFrames:
                break
    raise failure


def _usb(settings: CameraSettings) -> Diagnosis:
    """From the kernel's own list, since even asking the SDK sends commands to a camera in use."""
    if settings.kind != "realsense":
        return Diagnosis("usb", "ok", "not used by this source")
    devices = [file.parent for file in USB_DEVICES.glob("*/product") if b"RealSense" in file.read_bytes()]
    speeds = {device.name: float((device / "speed").read_text()) for device in devices}
    if not speeds:
        return Diagnosis("usb", "warning", "no RealSense is on USB", "check its cable, and that lsusb lists it")
    found = ", ".join(f"port {port} runs at {speed:g} Mbit/s" for port, speed in speeds.items())
    if min(speeds.values()) >= USB_3_MBIT:
        return Diagnosis("usb", "ok", found)
    level: Level = "failed" if max(speeds.values()) < USB_3_MBIT else "warning"  # the slow one may be another's
    return Diagnosis("usb", level, f"{found}; USB 2 is too slow", "use a USB 3 port and cable, without a hub")


def _recipe(config: StationFile, recipe: Recipe, frame: Frame | None, running: bool) -> Diagnosis:
    mend = "set camera.width, camera.height and the exposure as they were at calibration, or recalibrate"
    if frame and (mismatch := recipe.mismatch(frame) or other_camera(recipe, frame)):
        return Diagnosis("recipe", "failed", mismatch, mend)
    try:
        settings_for(config.camera, recipe)
    except InputError as error:
        return Diagnosis("recipe", "failed", str(error), mend)
    if unused := list(FileEdits(config, RecipeStore(config).choice()).unused(running)):
        mend = "to use that file, reload or start the station; if this stays, run depthgate recipe activate FILE"
        return Diagnosis("recipe", "warning", "; ".join(unused), mend)
    found = f"{recipe.name} is whole, and fits the camera" if frame else f"{recipe.name} is whole"
    return Diagnosis("recipe", "ok", found)


def _broker(config: StationFile, status: StationStatus) -> Diagnosis:
    mqtt = config.mqtt
    if mqtt is None:
        return Diagnosis("broker", "ok", "not used")
    if not (config.may_signal_other_machines or mqtt.on_this_machine):
        found = f"{mqtt.address_text} is another machine, which a replay or a simulation may not signal"
        return Diagnosis("broker", "failed", found, "use a broker on this machine, or set allow_remote_replay")
    if status and "broker" in (duplicate := status["alarms"].get("duplicate_station", "")):
        return Diagnosis("broker", "failed", duplicate, "give each station its own name")
    if status and status["state"] != "starting":  # ask it, as it may hold a password that only systemd hands out
        trouble, found = status["alarms"].get("broker"), f"{mqtt.address_text} is in use"
    elif mqtt.lacks_credential:
        return Diagnosis("broker", "warning", "only the service gets the password", "run doctor while the station runs")
    else:
        trouble, found = _try_to_connect(mqtt), f"{mqtt.address_text} lets us in"
    if trouble:
        return Diagnosis("broker", "failed", trouble, "start the broker, and check mqtt.host, port, password and tls")
    return Diagnosis("broker", "ok", found)


def _try_to_connect(mqtt: MqttSettings) -> str | None:
    """What went wrong, if anything. It connects under an id of its own, and with no will, topic or message."""
    outcomes: list[str | None] = []
    client_id = f"{mqtt.client_id}-doctor" if mqtt.client_id else f"depthgate-doctor-{secrets.token_hex(4)}"
    with closing(Connection(mqtt, client_id, on_change=outcomes.append)) as connection:
        connection.start()
        # Each of two versions of MQTT may take its time to connect, and again to answer.
        trouble = outcomes[0] if connection.first_attempt_over.wait(4 * CONNECT_S) else "no answer"
    return trouble and f"{mqtt.address_text}: {trouble}"


def _disk(config: StationFile, status: StationStatus) -> Diagnosis:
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
    now = time.strftime("%Y-%m-%d %H:%M %Z")
    mend = "run timedatectl set-ntp true, with a time server in reach"
    if time.time() < EPOCH_S:
        return Diagnosis("clock", "failed", f"it reads {now}, so it was never set", mend)
    # A zeroed struct timex changes nothing, and only asks.
    if ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(512)) in (TIME_ERROR, -1):
        return Diagnosis("clock", "warning", f"{now}, not synchronised: recorded times will drift", mend)
    return Diagnosis("clock", "ok", f"{now}, synchronised")
