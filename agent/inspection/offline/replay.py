"""Inspects frames from disk, each as if it had been triggered."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from depthgate.calibration.datasets.images import encoded
from depthgate.calibration.datasets.listing import read_ahead
from depthgate.calibration.datasets.pairing import MAP_ENDING
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.inspector import Inspector
from depthgate.models.maps import map_picture
from depthgate.models.recipe import Recipe
from depthgate.models.result import Result
from depthgate.models.verdict import frame_map

from ...cameras import frames_of
from .bench import timed


@dataclass(frozen=True)
class CheckedFrames:
    """The frames at a path. One that is not from the recipe's camera raises an InputError that names it."""

    recipe: Recipe
    source: Iterable[Frame]
    label: str | None = None

    @classmethod
    def at(cls, path: Path, recipe: Recipe, label: str | None = None) -> "CheckedFrames":
        """Tries the first frame, so that nobody waits for an engine only to learn of a wrong folder."""
        if not recipe.checks:
            raise InputError(f"{recipe.path}: only watches the line, and judges no parts; use `evaluate` or `run`")
        if recipe.needs_label and not (label or "").strip():
            raise InputError(f"{recipe.path}: checks parts against their label; give it with --label")
        if label and not recipe.needs_label:
            raise InputError(f"{recipe.path}: has no label check, so --label would go unchecked")
        frames = cls(recipe, frames_of(path), label)
        if next(iter(frames), None) is None:
            raise InputError(f"{path}: holds no frames")
        return frames

    def unused_channels(self) -> list[str]:
        """A line if the frames have colour or depth that the recipe was made without."""
        frame, view = next(iter(self)), self.recipe.view
        if frame.colour is not None and not view.uses_colour:
            return [f"{self.recipe.name} was made without colour, so the colour is not inspected."]
        if frame.depth is not None and not view.uses_depth:
            return [f"{self.recipe.name} was made without depth, so the depth is not inspected."]
        return []

    def __iter__(self) -> Iterator[Frame]:
        for frame in self.source:
            if why := self.recipe.view.mismatch(frame):
                raise InputError(f"{frame.origin}: {why}")
            yield replace(frame, label=self.label)


def results_of(inspector: Inspector, frames: Iterable[Frame]) -> Iterator[tuple[Frame, list[Result]]]:
    """Each frame with its results. These are replays, so each says `simulated` and expires as it is made."""
    recipe, ids = inspector.recipe, count(1)
    for frame in read_ahead(frames):
        now = datetime.now(timezone.utc)
        findings, age_ms = timed(inspector, frame)
        results = [
            Result(
                finding=finding,
                station="inspect",
                id=next(ids),
                frame=frame.name,
                recipe=recipe.name,
                recipe_sha=recipe.sha,
                captured_at=now,
                valid_until=now,
                age_ms=age_ms,
                simulated=True,
                label=frame.label,
            )
            for finding in findings
        ]
        yield frame, results


def write_maps(folder: Path, frame: Frame, results: list[Result], recipe: Recipe) -> None:
    """The picture's name ends in .map.png, so that it can never replace the frame it was made from."""
    values_file, picture_file = folder / f"{frame.name}.npy", folder / f"{frame.name}{MAP_ENDING}"
    if values_file.exists() and not picture_file.exists():
        raise InputError(f"{values_file}: is not a map, and may be depth; give --maps a folder of its own")
    values_file.parent.mkdir(parents=True, exist_ok=True)
    values = recipe.view.resized(frame_map((result.finding for result in results), recipe.view.size), frame.size)
    picture = map_picture(values, recipe.checks[0].threshold)
    if frame.colour is not None:
        picture = cv2.addWeighted(picture, 0.7, frame.colour, 0.3, 0)
    picture_file.write_bytes(encoded(picture, ".png"))
    np.save(values_file, values)
