"""Recording the empty belt and then good parts, one frame for each part, with or without a recipe."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from depthgate.calibration.datasets import write_frame
from depthgate.calibration.options import MIN_PARTS
from depthgate.calibration.view.quality import PictureCheck
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.recipe import Recipe

from ..cameras import Camera, CameraLost, EndOfFrames, open_camera
from ..cameras.made_for import FILE, MADE_FOR, filled_in, made_for
from ..config.camera import CameraSettings
from ..service.client import Desk
from ..service.frame_tap import Tap
from ..tracking.track import Sighting
from .picker import Look, Picker

EMPTY_FRAMES = 60
MIN_EMPTY_FRAMES = 5  # fewer would pass their noise off as the belt
READ_S = 0.2
ONCE = {"fps": None, "loop": False}  # how a file is played for a capture


class NoFrames(InputError):
    """The camera has stayed silent for longer than we wait."""


@dataclass(frozen=True)
class Wishes:
    look: Look
    parts: int = 100
    wait_s: float = 60.0  # for the next part
    say: Callable[[str], None] = print
    ask: Callable[[str], object] | None = None  # waits for a person, when there is one


@contextmanager
def borrowed_camera(desk: Desk, recipe: Recipe | None) -> Iterator[tuple[Camera, CameraSettings]]:
    """The station's frames if it runs. Else the camera itself, with the recipe's settings where the file has none."""
    config = desk.config
    # In `plc` mode a file without a rate moves on only with triggers, and anyone can open it.
    stands = not config.camera.live and config.camera.fps is None and config.trigger.mode == "plc"
    if desk.status() and not stands:
        serving = desk.recipe_of(desk.book.active().stem)
        yield Tap(config.state_dir, config.camera.live), filled_in(config.camera, serving) if serving else config.camera
        return
    settings = filled_in(config.camera, recipe) if recipe else config.camera
    with closing(open_camera(settings if settings.live else settings.model_copy(update=ONCE))) as camera:
        yield camera, settings


def frames_from(camera: Camera, wait_s: float, say: Callable[[str], None]) -> Iterator[tuple[Frame, int]]:
    """Each frame, and how many were dropped before it. It ends with a file source."""
    dropped, seen_s, told = camera.dropped, time.monotonic(), ""
    with suppress(EndOfFrames):
        while True:
            try:
                frame = camera.read(READ_S)
            except CameraLost as lost:
                frame = None
                if told != (told := str(lost)):
                    say(f"Waiting: {lost}.")
            if frame:
                since, dropped = camera.dropped - dropped, camera.dropped
                yield frame, since
                seen_s = time.monotonic()
            elif time.monotonic() - seen_s > wait_s:
                raise NoFrames(f"the camera gave no frame for {wait_s:g} s" + f": {told}" * bool(told))


def capture(camera: Camera, settings: CameraSettings, out: Path, wishes: Wishes) -> int:
    """Write a tree that `calibrate` reads, and return how many parts it holds."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out}: is there already; a capture needs a new folder")
    empty = _empty_belt(camera, wishes)
    picker, shelf = Picker(wishes.look, empty), _Shelf(out, settings, wishes)
    try:
        for frame, dropped in frames_from(camera, wishes.wait_s, wishes.say):
            shelf.take(picker.see(frame, dropped))
            if shelf.count >= wishes.parts or picker.exhausted or time.monotonic() - shelf.last_s > wishes.wait_s:
                break
        else:
            shelf.take(picker.finish())
    except KeyboardInterrupt:
        wishes.say("Stopped.")  # the box of parts is empty
    except NoFrames as silence:
        if shelf.count < MIN_PARTS:
            raise
        wishes.say(f"Stopped, as {silence}.")
    if shelf.count < min(MIN_PARTS, wishes.parts):
        raise InputError(f"only {shelf.count} good parts came into view" + f": {picker.why_not}" * bool(picker.why_not))
    bare = empty or picker.bare
    for number, frame in enumerate(bare if len(bare) >= MIN_EMPTY_FRAMES else ()):
        write_frame(out / "empty", replace(frame, name=f"{number:04}"))
    return shelf.count


def _empty_belt(camera: Camera, wishes: Wishes) -> list[Frame]:
    """With nobody to clear it, the picker keeps what gaps there are between parts instead."""
    if wishes.ask is None or wishes.look.scene == "surface" or not camera.live:
        return []
    next(frames_from(camera, wishes.wait_s, wishes.say))  # nobody should clear a belt for a camera that is absent
    wishes.ask("Clear the belt or the fixture, let the belt run, and press Enter.")
    asked_s = time.monotonic()
    fresh = (frame for frame, _ in frames_from(camera, wishes.wait_s, wishes.say) if frame.exposed_s > asked_s)
    empty = list(islice(fresh, EMPTY_FRAMES))
    wishes.say(f"Now send {wishes.parts} good parts through. Ctrl-C ends the capture with those seen so far.")
    return empty


class _Shelf:
    """Writes each part's frame, and says at once what is wrong with it."""

    def __init__(self, out: Path, settings: CameraSettings, wishes: Wishes) -> None:
        self.count, self.last_s = 0, time.monotonic()
        self._out, self._settings, self._wishes, self._picture_check = out, settings, wishes, PictureCheck()
        self._last: Frame | None = None
        self._said = ""

    def take(self, picks: list[Sighting | str]) -> None:
        for pick in picks:
            if isinstance(pick, str):
                if self._said != (said := f"Not kept: {pick}."):
                    self._wishes.say(said)
                self._said = said
            elif self.count < self._wishes.parts:
                self._keep(pick)

    def _keep(self, pick: Sighting) -> None:
        self.count, self.last_s, self._said = self.count + 1, time.monotonic(), ""
        if self._last is not pick.frame:  # parts abreast share one
            write_frame(self._out / "train" / "good", replace(pick.frame, name=f"{self.count:04}"))
        if self.count == 1 and (camera := made_for(self._settings, pick.frame)):
            (self._out / FILE).write_bytes(MADE_FOR.dump_json(camera, indent=1))
        self._last = pick.frame
        complaints = "".join(f"\n  ! {text}" for text in self._picture_check.complaints(*pick))
        self._wishes.say(f"Part {self.count} of {self._wishes.parts}{complaints}")
