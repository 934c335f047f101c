"""The frames, maps and recipes behind recorded results."""

from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from werkzeug.exceptions import NotFound

from depthgate.calibration.datasets import read_frames
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.maps import AnomalyMap
from depthgate.models.recipe import Recipe
from depthgate.models.view import View

from ..inspection.state import Line
from ..recipes.store import RecipeBook
from ..record import FOLDER, maps, query


class Gist(NamedTuple):
    """A recipe without its weights."""

    file: Path
    view: View
    thresholds: tuple[float, ...]
    needs_label: bool
    fit: bytes  # the same for revisions that give a part the same score


class Archive:
    def __init__(self, line: Line) -> None:
        self._line, self.folder = line, line.config.state_dir / FOLDER
        self._cached_gist = lru_cache(8)(self._read_gist)

    def result(self, result_id: int) -> dict[str, Any]:
        if found := next(query.find(self.folder, query.Filter(id=result_id)), None):
            return found
        raise NotFound(f"The record holds no result {result_id}.")

    def frame(self, result_id: int) -> Frame | None:
        try:
            picture = self.result(result_id)["picture"]
            return read_frames(Path(picture))[0] if picture else None
        except (NotFound, InputError, OSError):  # not written yet, or trimmed just now
            return None

    def map(self, result_id: int) -> AnomalyMap | None:
        return maps.recorded_map(self.folder, result_id)

    def gist(self, sha: str) -> Gist | None:
        """None when the station no longer holds that recipe."""
        try:
            return self._cached_gist(sha)
        except (InputError, OSError):
            return None

    def view(self, sha: str) -> View | None:
        return gist.view if (gist := self.gist(sha)) else None

    def _read_gist(self, sha: str) -> Gist:
        files = [Path(row["file"]) for row in RecipeBook(self._line.config).listing() if row["sha"] == sha]
        if not files:
            raise InputError(f"no recipe {sha}")
        recipe = Recipe.without_weights(files[0])
        thresholds = tuple(spec.threshold for spec in recipe.checks)
        fit = b"".join(spec.golden_scores.tobytes() for spec in recipe.checks)
        return Gist(files[0], recipe.view, thresholds, recipe.needs_label, fit)
