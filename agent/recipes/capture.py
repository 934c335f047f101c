"""Recording the empty belt and then good parts, one frame for each part, with or without a recipe."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from depthgate.calibration.datasets import write_frame
from depthgate.calibration.options import MIN_PARTS
from depthgate.calibration.view.quality import PictureCheck
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame

from ..cameras import Camera, CameraLost, EndOfFrames
from ..cameras.made_for import write_made_for
from ..config.camera import CameraSettings
from ..inspection.frame_gaps import FrameGaps
from ..tracking.track import Sighting
from .picker import Pick, Picker, SceneHints
from .travel import write_travel

EMPTY_FRAMES = 60
MIN_EMPTY_FRAMES = 5  # fewer would pass their noise off as the belt
READ_S = 0.2


class NoFrames(InputError):
    """The camera has stayed silent for longer than we wait."""


class KeptPart(NamedTuple):
    sighting: Sighting
    name: str  # of its frame in the capture
    warnings: list[str]  # about its picture
    neighbours: int  # earlier and later parts that its frame shows too


@dataclass(frozen=True)
class CaptureOptions:
    hints: SceneHints
    parts: int = 100
    wait_s: float = 60.0  # for the next part
    say: Callable[[str], None] = print
    ask: Callable[[str], object] | None = None  # shows a prompt and waits for a person, when there is one
    on_empty: Callable[[], None] | None = None  # parts may come from now on
    on_part: Callable[[KeptPart], None] | None = None
    on_refusal: Callable[[str], None] | None = None  # why a part was not kept
    is_enough: Callable[[], bool] = lambda: False  # ends the capture with the parts seen so far


def capture(camera: Camera, settings: CameraSettings, out: Path, options: CaptureOptions) -> int:
    """Write a tree that `calibrate` reads, and return how many parts it holds."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out}: is there already; a capture needs a new folder")
    empty_frames = _ask_for_empty_belt(camera, options)
    if options.on_empty:
        options.on_empty()
    picker = Picker(options.hints, empty_frames)
    writer = _PartWriter(out, settings, options, picker)
    try:
        for frame, dropped in frames_from(camera, options):
            writer.add(picker.add_frame(frame, dropped))
            timed_out = time.monotonic() - writer.last_part_s > options.wait_s
            if writer.count >= options.parts or picker.exhausted or timed_out or options.is_enough():
                break
        else:
            writer.add(picker.finish())
    except KeyboardInterrupt:  # the usual way to say that there are no more parts
        options.say("Stopped.")
    except NoFrames as error:
        if writer.count < MIN_PARTS:
            raise
        options.say(f"Stopped, as {error}.")

    if writer.count < min(MIN_PARTS, options.parts):
        cause = f": {picker.why_no_view}" if picker.why_no_view else ""
        raise InputError(f"only {writer.count} good parts came into view{cause}")
    if (degrees := picker.travel_degrees) is not None:
        write_travel(out, degrees)
        options.say(f"The parts travel at {round(degrees)} degrees in the picture (0 right, 90 down).")
    empty_frames = empty_frames or picker.frames_without_parts
    if len(empty_frames) >= MIN_EMPTY_FRAMES:
        for number, frame in enumerate(empty_frames):
            write_frame(out / "empty", replace(frame, name=f"{number:04}"))
    return writer.count


def frames_from(camera: Camera, options: CaptureOptions) -> Iterator[tuple[Frame, int]]:
    """Each frame, and how many were dropped before it. It ends with a file source."""
    gaps = FrameGaps(camera, options.hints.frame_period_s, options.hints.in_motion)
    last_frame_s = time.monotonic()
    lost_because = ""
    with suppress(EndOfFrames):
        while True:
            frame = None
            try:
                frame = camera.read(READ_S)
            except CameraLost as lost:
                if str(lost) != lost_because:
                    options.say(f"Waiting: {lost}.")
                lost_because = str(lost)
            if frame:
                yield frame, gaps.missing_before(frame)
                last_frame_s = time.monotonic()
            elif time.monotonic() - last_frame_s > options.wait_s:
                cause = f": {lost_because}" if lost_because else ""
                raise NoFrames(f"the camera gave no frame for {options.wait_s:g} s{cause}")


def _ask_for_empty_belt(camera: Camera, options: CaptureOptions) -> list[Frame]:
    """No frames if there is nobody to clear the belt. The picker then keeps those between parts."""
    if options.ask is None or not options.hints.traits.can_be_empty or not camera.live:
        return []
    next(frames_from(camera, options))  # nobody should clear a belt for a camera that is absent
    options.ask("Clear the belt or the fixture, let the belt run, and press Enter.")
    cleared_s = time.monotonic()
    frames_since = (frame for frame, _ in frames_from(camera, options) if frame.exposed_s > cleared_s)
    empty_frames = list(islice(frames_since, EMPTY_FRAMES))
    options.say(f"Now send {options.parts} good parts through. Ctrl-C ends the capture with those seen so far.")
    return empty_frames


class _PartWriter:
    """Writes each part's frame, and says at once what is wrong with it."""

    def __init__(self, out: Path, settings: CameraSettings, options: CaptureOptions, picker: Picker) -> None:
        self.count = 0
        self.last_part_s = time.monotonic()
        self._out = out
        self._settings = settings
        self._options = options
        self._picker = picker
        self._picture_check = PictureCheck()
        self._last_frame: Frame | None = None
        self._last_name = ""  # under which that frame was written
        self._last_complaint = ""

    def add(self, picks: list[Pick]) -> None:
        for pick in picks:
            if isinstance(pick, str):
                self._complain(pick)
            elif self.count < self._options.parts:
                self._write(pick)

    def _complain(self, why: str) -> None:
        if why != self._last_complaint:
            self._options.say(f"Not kept: {why}.")
            if self._options.on_refusal:
                self._options.on_refusal(why)
        self._last_complaint = why

    def _write(self, sighting: Sighting) -> None:
        self.count += 1
        self.last_part_s = time.monotonic()
        self._last_complaint = ""
        if sighting.frame is not self._last_frame:  # parts abreast share one
            self._last_name = f"{self.count:04}"
            write_frame(self._out / "train" / "good", replace(sighting.frame, name=self._last_name))
        self._last_frame = sighting.frame
        if self.count == 1:
            write_made_for(self._out, self._settings, sighting.frame)
        warnings = self._picture_check.complaints(sighting.frame, sighting.part)
        self._options.say("\n  ! ".join([f"Part {self.count} of {self._options.parts}", *warnings]))
        if self._options.on_part:
            neighbours = self._picker.count_neighbours(sighting.frame)
            self._options.on_part(KeptPart(sighting, self._last_name, warnings, neighbours))
