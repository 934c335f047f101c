"""Frames over the control socket, so that `capture` can see while the station owns the camera."""

import time
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from depthgate.models.camera.lens import Lens
from depthgate.models.camera.registration import Rig
from depthgate.models.frame import Frame

from ..cameras import EndOfFrames
from ..inspection.state import StationState
from .control import BYTES, NotRunning, ask

OPTICS = TypeAdapter(tuple[Lens | None, Rig | None])
PLAIN_FIELDS = ("depth_unit_mm", "name", "origin", "exposed_s", "skew_s", "camera_serial")
MAX_WAIT_S = 0.5
MAX_DELAY_S = 0.15  # from a frame's exposure; the station holds frames for longer than this


def next_frame(state: StationState, after: int) -> dict[str, Any]:
    """The station's side. Pixels go as they are, since encoding them would take time from inspection."""
    numbered = state.frames.next_after(after, MAX_WAIT_S)
    if numbered is None:
        return {"frame": None}
    number, frame = numbered
    # The reader may save this frame, which would take a core from its verdict. So wait until the loop has
    # moved on to the next frame, and until no verdict is due.
    until_s = frame.exposed_s + MAX_DELAY_S
    state.frames.next_after(number, until_s - time.monotonic())
    state.handshake.wait_until_idle(until_s - time.monotonic())

    channels = {"colour": frame.colour, "depth": frame.depth}
    images = {name: np.ascontiguousarray(image) for name, image in channels.items() if image is not None}
    header = {
        "count": number,
        "optics": OPTICS.dump_python((frame.lens, frame.rig), mode="json"),
        "facts": {name: getattr(frame, name) for name in PLAIN_FIELDS},
        "images": {name: (image.dtype.str, image.shape) for name, image in images.items()},
    }
    return {"frame": header, BYTES: [image.data for image in images.values()]}


class FrameTap:
    """The running station's frames, as a Camera."""

    paced = True

    def __init__(self, state_dir: Path, live: bool) -> None:
        self.live = live
        self.dropped = 0
        self._state_dir = state_dir
        self._last_number = 0

    def read(self, timeout_s: float) -> Frame | None:
        try:
            reply = ask(self._state_dir, "frame", after=self._last_number)
        except NotRunning:
            raise EndOfFrames from None
        header = reply["frame"]
        if header is None:
            return None
        if self._last_number:
            self.dropped += header["count"] - self._last_number - 1
        self._last_number = header["count"]

        images: dict[str, Any] = {"colour": None}
        offset = 0
        for name, (dtype, shape) in header["images"].items():
            images[name] = np.ndarray(shape, dtype, reply[BYTES], offset)
            offset += images[name].nbytes
        lens, rig = OPTICS.validate_python(header["optics"])
        return Frame(**images, **header["facts"], lens=lens, rig=rig)

    def close(self) -> None:
        """Each frame has a connection of its own, so nothing is open."""
