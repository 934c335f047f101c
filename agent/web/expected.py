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

from ..inspection.state import Line
from .archive import Archive
from .pictures import crop_pictures


class Expectations:
    """One child at a time, since each holds a copy of the model."""

    def __init__(self, line: Line, archive: Archive) -> None:
        self._line, self._archive = line, archive
        self._working = threading.Lock()
        self._cached = lru_cache(16)(self._ask)

    def json(self, result_id: int) -> bytes:
        if not self._working.acquire(blocking=False):
            raise ServiceUnavailable("The model is explaining another part.")
        try:
            return self._cached(result_id)
        finally:
            self._working.release()

    def _ask(self, result_id: int) -> bytes:
        result, found = self._archive.result(result_id), self._archive.map(result_id)
        if not (result["picture"] and found):
            raise NotFound("No scored picture of this part is kept.")
        if not (gist := self._archive.gist(result["recipe_sha"])):
            raise NotFound("The station no longer holds the recipe that judged this part.")
        rows, columns = found.values.shape
        middle_px = (found.to_frame @ ((columns - 1) / 2, (rows - 1) / 2, 1)).tolist()
        runtime = self._line.serving.runtime or self._line.config.runtime
        try:
            return call_in_child(_explain, gist.file, runtime, Path(result["picture"]), middle_px)
        except RuntimeError as error:
            raise InputError(f"the model cannot say what it expected: {error}") from None


def _explain(recipe: Path, runtime: str, picture: Path, middle_px: list[float]) -> bytes:
    inspector, frame = Inspector.open(recipe, runtime), read_frames(picture)[0]
    if not (parts := inspector.detect(frame).parts):
        raise InputError("it finds no part in the kept frame")
    seen, expected = inspector.explain(frame, min(parts, key=lambda part: math.dist((part.x_px, part.y_px), middle_px)))
    if expected is None:
        raise InputError("this recipe's method predicts no picture")
    return json.dumps(crop_pictures(expected, like=seen)).encode()
