"""The frames, maps and recipes behind recorded results."""

from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from werkzeug.exceptions import NotFound

from depthgate.calibration.datasets import read_frames
from depthgate.calibration.revision.ignored import has_ignored
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.maps import AnomalyMap
from depthgate.models.methods.measure.shapes import Lines, lines_on_crop
from depthgate.models.recipe import Recipe
from depthgate.models.view import View

from ..inspection.state import StationState
from ..inspection.ticket import RecipeIdentity
from ..recipes.store import RecipeStore
from ..record import FOLDER, maps, query

MAX_CACHED_RECIPES = 8


class RecipeMetadata(NamedTuple):
    """What the page needs of a recipe, without its weights."""

    file: Path
    view: View
    thresholds: tuple[float, ...]
    needs_label: bool
    labels: tuple[str, ...]  # that its label check knows
    has_ignored: bool  # areas
    fit_id: bytes  # the same for revisions that give a part the same score
    lines: Lines  # where its measurements are taken


class Archive:
    def __init__(self, state: StationState) -> None:
        self.folder = state.config.state_dir / FOLDER
        self._state = state
        self._cached_metadata = lru_cache(MAX_CACHED_RECIPES)(self._read_metadata)

    def result(self, result_id: int) -> dict[str, Any]:
        if result := query.by_id(self.folder, result_id):
            return result
        raise NotFound(f"The record holds no result {result_id}.")

    def frame(self, result_id: int) -> Frame | None:
        try:
            picture = self.result(result_id)["picture"]
            return read_frames(Path(picture))[0] if picture else None
        except (NotFound, InputError, OSError):  # not written yet, or trimmed just now
            return None

    def map(self, result_id: int) -> AnomalyMap | None:
        return maps.recorded_map(self.folder, result_id)

    def metadata(self, sha: str) -> RecipeMetadata | None:
        """None when the station no longer holds that recipe."""
        try:
            return self._cached_metadata(sha)
        except (InputError, OSError):
            return None

    def in_use(self) -> tuple[RecipeIdentity, RecipeMetadata]:
        recipe = self._state.recipe
        metadata = self.metadata(recipe.sha)
        if metadata is None:
            raise NotFound("No recipe has loaded yet.")
        return recipe, metadata

    def view(self, sha: str) -> View | None:
        metadata = self.metadata(sha)
        return metadata.view if metadata else None

    def lines(self, sha: str) -> Lines:
        metadata = self.metadata(sha)
        return metadata.lines if metadata else {}

    def _read_metadata(self, sha: str) -> RecipeMetadata:
        """Raises for an unknown sha, so that the cache does not remember it as missing."""
        files = [Path(row["file"]) for row in RecipeStore(self._state.config).listing() if row["sha"] == sha]
        if not files:
            raise InputError(f"no recipe {sha}")
        recipe = Recipe.without_weights(files[0])
        thresholds = tuple(spec.threshold for spec in recipe.checks)
        fit_id = b"".join(spec.golden_scores.tobytes() for spec in recipe.checks)
        labels = tuple(recipe.checks[-1].settings["labels"]) if recipe.needs_label else ()
        return RecipeMetadata(
            files[0],
            recipe.view,
            thresholds,
            recipe.needs_label,
            labels,
            has_ignored(recipe),
            fit_id,
            lines_on_crop(recipe),
        )
