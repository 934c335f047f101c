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
from ..inspection.state import Line
from .control import BYTES, NotRunning, ask

OPTICS = TypeAdapter(tuple[Lens | None, Rig | None])
LONGEST_WAIT_S = 0.5
HELD_S = 0.15  # from its exposure; the station holds frames for longer than this


def next_frame(line: Line, after: int) -> dict[str, Any]:
    """The station's side. Pixels go as they are, since encoding them would take time from inspection."""
    if (found := line.newest.after(after, LONGEST_WAIT_S)) is None:
        return {"frame": None}
    count, frame = found
    # The reader saves the very frame that is being judged, which would take a core from that verdict.
    until_s = frame.exposed_s + HELD_S
    line.newest.after(count, until_s - time.monotonic())
    line.handshake.settled(until_s - time.monotonic())
    images = {
        name: np.ascontiguousarray(image) for name in ("colour", "depth") if (image := getattr(frame, name)) is not None
    }
    told = {
        "count": count,
        "optics": OPTICS.dump_python((frame.lens, frame.rig), mode="json"),
        "facts": {name: getattr(frame, name) for name in ("depth_unit_mm", "name", "origin", "exposed_s", "skew_s")},
        "images": {name: (image.dtype.str, image.shape) for name, image in images.items()},
    }
    return {"frame": told, BYTES: [image.data for image in images.values()]}


class Tap:
    """The running station's frames, as a Camera."""

    def __init__(self, state_dir: Path, live: bool) -> None:
        self.live, self.paced, self.dropped = live, True, 0
        self._state_dir, self._count = state_dir, 0

    def read(self, timeout_s: float) -> Frame | None:
        try:
            reply = ask(self._state_dir, "frame", after=self._count)
        except NotRunning:
            raise EndOfFrames from None
        if (told := reply["frame"]) is None:
            return None
        self.dropped += told["count"] - self._count - 1 if self._count else 0
        self._count, start = told["count"], 0
        images: dict[str, Any] = {"colour": None}
        for name, (dtype, shape) in told["images"].items():
            images[name] = np.ndarray(shape, dtype, reply[BYTES], start)
            start += images[name].nbytes
        lens, rig = OPTICS.validate_python(told["optics"])
        return Frame(**images, **told["facts"], lens=lens, rig=rig)

    def close(self) -> None:
        """Each frame has a connection of its own, so nothing is open."""
