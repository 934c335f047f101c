"""A RealSense made of the SDK's own software device, so that tests and benchmarks drive the real camera code."""

import itertools
import threading
import time
from contextlib import suppress

import numpy as np
import pyrealsense2 as rs

from depthgate.agent.cameras.realsense.sdk import context
from depthgate.models.camera.registration import Rig

# lowest, highest, step and default, as on a D435
DEPTH_OPTIONS = {"exposure": (1, 165000, 1, 8500), "gain": (16, 248, 1, 16), "laser_power": (0, 360, 30, 150)}
COLOUR_OPTIONS = {"exposure": (1, 10000, 1, 156), "gain": (0, 128, 1, 64), "white_balance": (2800, 6500, 10, 4600)}
D455_DEPTH_OPTIONS = DEPTH_OPTIONS | {
    "exposure": (1, 200000, 1, 33000),
    "depth_units": (0.000001, 0.01, 0, 0.001),  # it can be written, as in advanced mode
    "visual_preset": (0, 5, 1, 0),
    "emitter_enabled": (0, 2, 1, 1),
    **dict.fromkeys(("hdr_enabled", "emitter_on_off", "emitter_always_on"), (0, 1, 1, 0)),
}
D455_COLOUR_OPTIONS = COLOUR_OPTIONS | {
    "gamma": (100, 500, 1, 300),
    "contrast": (0, 100, 1, 50),
    "saturation": (0, 100, 1, 64),
    "sharpness": (0, 100, 1, 50),
    "brightness": (-64, 64, 1, 0),
    "hue": (-180, 180, 1, 0),
}
AUTOMATIC = ("enable_auto_exposure", "enable_auto_white_balance", "auto_exposure_priority")
UIDS = itertools.count(100)


class SoftwareCamera:
    """Has the lenses, rig and depth unit of the Frame it is made from.

    `plug()` it in, then either `show(frame)`, which streams that picture until told otherwise, or `push(frame)` once.
    While it streams, `stalled = {"colour"}` stops one stream and `repeating = True` sends the same frame again.
    With `d455` it has that camera's options, and sends its depth in the unit that is set.
    """

    def __init__(self, like, serial="0123", fps=30, one_sensor=False, colour_format=rs.format.rgb8, d455=False):
        self.like, self.serial, self.fps = like, serial, fps
        self.stalled, self.repeating, self.number = set(), False, 0
        self.device, self.sensors, self.profiles = None, {}, {}
        self._one_sensor, self._colour_format = one_sensor, colour_format
        self._d455 = d455
        self._listed, self._shown, self._stamp_ms = None, None, 0.0
        self._lock, self._done = threading.RLock(), threading.Event()
        self._pushes, self._pushed = 0, threading.Condition(self._lock)
        self._thread = threading.Thread(target=self._stream, daemon=True)
        self._thread.start()

    def plug(self):
        """A software device is attached for as long as the list that announced it lives."""
        with self._lock:
            self._build()
            announced = []
            context().set_devices_changed_callback(lambda event: announced.append(event.get_new_devices()))
            self.device.add_to(context())
            self._listed = announced.pop()
        return self

    def unplug(self):
        with self._lock:
            self._listed, self.device, self.sensors, self.profiles = None, None, {}, {}

    def show(self, frame):
        self._shown = frame
        return self

    def wait_for_frames(self, count):
        """Until it has streamed so many more, so that what was on its way before has arrived."""
        with self._pushed:
            target = self._pushes + count
            assert self._pushed.wait_for(lambda: self._pushes >= target, 30)

    def push(self, frame, streams=("depth", "colour"), number=None, stamp_ms=None, domain="global_time"):
        """It is lost unless somebody has the camera open, as a real one's would be."""
        with self._lock:
            self.number = self.number + 1 if number is None else number
            self._stamp_ms = time.time() * 1000 if stamp_ms is None else stamp_ms
            for stream in (stream for stream in streams if stream in self.profiles):
                pixels = np.ascontiguousarray(getattr(frame, stream))
                if stream == "depth" and self._d455:
                    pixels = self._in_its_unit(frame)
                sent = rs.software_video_frame()
                sent.pixels, sent.stride, sent.bpp = pixels, pixels.strides[0], pixels.strides[1]
                sent.frame_number, sent.timestamp = self.number, self._stamp_ms
                sent.domain, sent.profile = getattr(rs.timestamp_domain, domain), self.profiles[stream]
                sent.depth_units = self.like.depth_unit_mm / 1000
                with suppress(RuntimeError):  # closed just now
                    self.sensors[stream].on_video_frame(sent)
            self._pushes += 1
            self._pushed.notify_all()

    def record(self, path, frames, streams=lambda index: ("depth", "colour")):
        """Write a .db3 with the SDK's recorder."""
        self._build()
        recorder = rs.recorder(str(path), self.device)
        for stream, sensor in self.sensors.items():
            sensor.open(self.profiles[stream])
            sensor.start(rs.frame_queue(1))
        for index, frame in enumerate(frames):
            self.push(frame, streams(index), stamp_ms=1000 * (index + 1) / self.fps, domain="hardware_clock")
            time.sleep(1 / self.fps)
        time.sleep(0.3)  # the recorder writes on a thread of its own, and the SDK cannot say when that is done
        for sensor in self.sensors.values():
            sensor.stop()
            sensor.close()
        del recorder
        self.unplug()
        return path

    def close(self):
        self._done.set()
        self._thread.join()
        self.unplug()

    def _in_its_unit(self, frame):
        unit_mm = self.sensors["depth"].get_option(rs.option.depth_units) * 1000
        steps = np.rint(frame.depth * frame.depth_unit_mm / unit_mm)
        return np.where(steps < 2**16, steps, 0).astype(np.uint16)

    def _stream(self):
        while not self._done.wait(1 / self.fps):
            if self._shown is not None:
                again = {"number": self.number, "stamp_ms": self._stamp_ms} if self.repeating else {}
                self.push(self._shown, [s for s in ("depth", "colour") if s not in self.stalled], **again)

    def _build(self):
        like, rig = self.like, self.like.rig or Rig(self.like.lens)
        self.device, self.sensors, self.profiles = rs.software_device(), {}, {}
        for key, value in {"name": "Software D400", "serial_number": self.serial, "usb_type_descriptor": "3.2"}.items():
            self.device.register_info(getattr(rs.camera_info, key), value)
        depth_options = D455_DEPTH_OPTIONS if self._d455 else DEPTH_OPTIONS
        colour_options = D455_COLOUR_OPTIONS if self._d455 else COLOUR_OPTIONS
        if like.depth is not None:
            options = colour_options | depth_options if self._one_sensor else depth_options
            self.sensors["depth"] = self._sensor("Stereo Module", options)
            if not self._d455:
                self.sensors["depth"].add_read_only_option(rs.option.depth_units, like.depth_unit_mm / 1000)
            self._add_stream("depth", rs.stream.depth, rs.format.z16, rig.lens)
        if like.colour is not None:
            shared = self._one_sensor
            self.sensors["colour"] = self.sensors["depth"] if shared else self._sensor("RGB Camera", colour_options)
            self._add_stream("colour", rs.stream.color, self._colour_format, like.lens)
        if len(self.profiles) == 2:
            mount = rs.extrinsics()
            mount.rotation = np.reshape(rig.rotation, (3, 3)).T.ravel().tolist()
            mount.translation = [mm / 1000 for mm in rig.translation_mm]
            self.profiles["depth"].register_extrinsics_to(self.profiles["colour"], mount)
        self.device.create_matcher(rs.matchers.default)

    def _sensor(self, name, options):
        sensor = self.device.add_sensor(name)
        for option, values in (options | dict.fromkeys(AUTOMATIC, (0, 1, 1, 1))).items():
            span = rs.option_range()  # its constructor swaps step and default
            span.min, span.max, span.step, span.default = values
            sensor.add_option(getattr(rs.option, option), span)
        return sensor

    def _add_stream(self, name, kind, layout, lens):
        given = rs.intrinsics()
        given.width, given.height, given.fx, given.fy = lens.width, lens.height, lens.fx, lens.fy
        given.ppx, given.ppy, given.coeffs = lens.cx, lens.cy, list(lens.distortion or [0] * 5)
        given.model = rs.distortion.modified_brown_conrady if name == "colour" else rs.distortion.brown_conrady
        stream = rs.video_stream()
        stream.type, stream.fmt, stream.uid, stream.intrinsics = kind, layout, next(UIDS), given
        stream.width, stream.height, stream.fps = lens.width, lens.height, self.fps
        stream.bpp = getattr(self.like, name)[0, 0].nbytes
        self.profiles[name] = self.sensors[name].add_video_stream(stream, True).as_video_stream_profile()
