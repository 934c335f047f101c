"""Clips of the eventful belt, marked for `calibrate --method stead`."""

import csv
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

from depthgate.calibration.datasets.video import write_video
from depthgate.calibration.methods.stead.anomalies import COLUMNS, TABLE_NAME
from depthgate.calibration.progress import Progress, counted, silent
from depthgate.models.arrays import Array

from ..config.camera import CameraSettings, EventName, SimulatedSettings
from .conveyor import Conveyor

FPS = 30
EVENTS: tuple[EventName, ...] = ("jam", "stop", "pile_up", "tumble", "stop", "debris", "tumble")
QUIET_FRAMES = 60
SAME_EVENT_FRAMES = 20  # the heaps of one pile-up need not be in view together


def write_clips(
    settings: SimulatedSettings, out: Path, train: int, test: int, frames: int, progress: Progress = silent
) -> None:
    """So many videos in train/ and test/, and anomalies.csv. Without `settings.events`, all kinds happen."""
    events, rows = settings.events or EVENTS, []
    names = [f"{split}/{index:03}.avi" for split, count in (("train", train), ("test", test)) for index in range(count)]
    for name in counted(names, "Rendering clips", progress):
        index = int(Path(name).stem)
        turn = 3 * index % len(events)
        seed = 1 + 2 * (1000 * settings.seed + index) + name.startswith("test")  # never the station's own default
        own = {"seed": seed, "events": events[turn:] + events[:turn], "event_every": QUIET_FRAMES, "parts": None}
        conveyor = Conveyor(CameraSettings(source="simulated", simulated=settings.model_copy(update=own)))
        kinds: list[str | None] = []
        write_video(out / name, _pictures(conveyor, frames, kinds), FPS)
        rows += [(name, first, last, kind) for kind, first, last in spans(kinds)]
    with (out / TABLE_NAME).open("w", newline="") as file:
        csv.writer(file).writerows([(*COLUMNS, "kind"), *rows])


def spans(kinds: Iterable[str | None]) -> list[tuple[str, int, int]]:
    """From what each frame shows to each event's kind, first frame and last."""
    found: list[tuple[str, int, int]] = []
    for number, kind in enumerate(kinds):
        if kind:
            goes_on = found and found[-1][0] == kind and number - found[-1][2] <= SAME_EVENT_FRAMES
            found.append((kind, found.pop()[1] if goes_on else number, number))
    return found


def _pictures(conveyor: Conveyor, frames: int, kinds: list[str | None]) -> Iterator[Array]:
    for frame, kind in itertools.islice(conveyor.with_events(), frames):
        assert frame.colour is not None
        kinds.append(kind)
        yield frame.colour
