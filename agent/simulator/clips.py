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
    rows = []
    names = [f"{split}/{index:03}.avi" for split, count in (("train", train), ("test", test)) for index in range(count)]
    for name in counted(names, "Rendering clips", progress):
        conveyor = _conveyor_for(settings, int(Path(name).stem), is_test=name.startswith("test"))
        kinds: list[str | None] = []
        write_video(out / name, _pictures(conveyor, frames, kinds), FPS)
        rows += [(name, first, last, kind) for kind, first, last in spans(kinds)]
    with (out / TABLE_NAME).open("w", newline="") as file:
        csv.writer(file).writerows([(*COLUMNS, "kind"), *rows])


def _conveyor_for(settings: SimulatedSettings, index: int, is_test: bool) -> Conveyor:
    """Each clip has a seed of its own, which is never the station's default of 0, and begins with another event."""
    events = settings.events or EVENTS
    first = 3 * index % len(events)
    seed = 2 * (1000 * settings.seed + index) + (2 if is_test else 1)
    changes = {"seed": seed, "events": events[first:] + events[:first], "event_every": QUIET_FRAMES, "parts": None}
    return Conveyor(CameraSettings(source="simulated", simulated=settings.model_copy(update=changes)))


def spans(kinds: Iterable[str | None]) -> list[tuple[str, int, int]]:
    """From what each frame shows to each event's kind, first frame and last."""
    events: list[tuple[str, int, int]] = []
    for number, kind in enumerate(kinds):
        if not kind:
            continue
        last_kind, first, last = events[-1] if events else (None, 0, 0)
        if last_kind == kind and number - last <= SAME_EVENT_FRAMES:
            events[-1] = kind, first, number
        else:
            events.append((kind, number, number))
    return events


def _pictures(conveyor: Conveyor, frames: int, kinds: list[str | None]) -> Iterator[Array]:
    """Appends to `kinds` what each picture shows."""
    for frame, kind in itertools.islice(conveyor.with_events(), frames):
        assert frame.colour is not None
        kinds.append(kind)
        yield frame.colour
