"""What the model expected of a recorded part. It runs in a child process, so the line's engine is never shared."""

import json
import math
import threading
from functools import lru_cache
from pathlib import Path

from werkzeug.exceptions import NotFound, ServiceUnavailable

from depthgate.calibration.datasets import read_frames
from depthgate.models.errors import InputError
from depthgate.models.inspector import Inspector
from depthgate.models.runtimes.child import call_in_child

from ..inspection.state import StationState
from .archive import Archive
from .pictures import crop_pictures

MAX_CACHED = 16  # parts


class ExpectedPictures:
    """One child at a time, since each holds a copy of the model."""

    def __init__(self, state: StationState, archive: Archive) -> None:
        self._state = state
        self._archive = archive
        self._working = threading.Lock()
        self._cached = lru_cache(MAX_CACHED)(self._compute)

    def json(self, result_id: int) -> bytes:
        if not self._working.acquire(blocking=False):
            raise ServiceUnavailable("The model is explaining another part.")
        try:
            return self._cached(result_id)
        finally:
            self._working.release()

    def _compute(self, result_id: int) -> bytes:
        result, anomaly_map = self._archive.result(result_id), self._archive.map(result_id)
        if not (result["picture"] and anomaly_map):
            raise NotFound("No scored picture of this part is kept.")
        recipe = self._archive.metadata(result["recipe_sha"])
        if recipe is None:
            raise NotFound("The station no longer holds the recipe that judged this part.")
        rows, columns = anomaly_map.values.shape
        centre_px = (anomaly_map.to_frame @ ((columns - 1) / 2, (rows - 1) / 2, 1)).tolist()
        runtime = self._state.recipe.runtime or self._state.config.runtime
        try:
            return call_in_child(_explain, recipe.file, runtime, Path(result["picture"]), centre_px)
        except RuntimeError as error:
            raise InputError(f"the model cannot say what it expected: {error}") from None


def _explain(recipe: Path, runtime: str, picture: Path, centre_px: list[float]) -> bytes:
    """For the part of the picture that is nearest to `centre_px`."""
    inspector, frame = Inspector.open(recipe, runtime), read_frames(picture)[0]
    parts = inspector.detect(frame).parts
    if not parts:
        raise InputError("it finds no part in the kept frame")
    nearest = min(parts, key=lambda part: math.dist((part.x_px, part.y_px), centre_px))
    seen, expected = inspector.explain(frame, nearest)
    if expected is None:
        raise InputError("this recipe's method predicts no picture")
    return json.dumps(crop_pictures(expected, like=seen)).encode()
