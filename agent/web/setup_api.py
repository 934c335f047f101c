"""The API behind the Set-up view, and every change. The station's own commands carry those out."""

from typing import Any

from flask import Blueprint, g, request
from pydantic import TypeAdapter
from werkzeug.exceptions import NotFound

from ..inspection.state import StationState
from ..record import audit
from ..record.database import reading
from ..record.marks import marks
from ..service.commands import Commands
from . import history
from .archive import Archive, RecipeMetadata
from .camera import describe_frame
from .pictures import jpeg

MAX_AUDIT_ENTRIES = 100
ARGUMENTS = TypeAdapter(dict[str, Any])


def command_routes(commands: Commands) -> Blueprint:
    api = Blueprint("commands", __name__)

    @api.post("/<any(activate, rollback, revise, teach, mark, label):name>")
    def command(name: str) -> dict[str, Any]:
        return commands.run(name, ARGUMENTS.validate_json(request.data), f"{g.user} (web)")

    @api.get("/changes/<int:change_id>")
    def change(change_id: int) -> dict[str, Any]:
        return commands.run("change", {"id": change_id})

    @api.get("/recipes")
    def recipes() -> dict[str, Any]:
        return commands.run("recipes", {})

    return api


def setup_routes(state: StationState, archive: Archive) -> Blueprint:
    api = Blueprint("setup", __name__)
    state_dir = state.config.state_dir

    @api.get("/audit")
    def audit_trail() -> dict[str, Any]:
        newest_first = audit.entries(state_dir)[::-1]
        return {"entries": newest_first[:MAX_AUDIT_ENTRIES]}

    @api.get("/setup")
    def setup() -> dict[str, Any]:
        recipe = state.recipe
        metadata = archive.metadata(recipe.sha)
        if metadata is None:
            raise NotFound("The recipe has not loaded yet.")
        return {
            "recipe": recipe.name,
            "recipe_sha": recipe.sha,
            "size": metadata.view.size,
            "region": metadata.view.region,
            "thresholds": metadata.thresholds,
            "needs_label": metadata.needs_label,
            "scores": recent_scores(recipe.name, metadata),
        }

    def recent_scores(product: str, metadata: RecipeMetadata) -> list[history.Row]:
        """Scores by another fit of the product say nothing of this one's threshold, so they are left out."""
        with reading(archive.folder) as database:
            rows = history.recent_scores(database, product)
        revisions = {sha: archive.metadata(sha) for sha in {row["sha"] for row in rows}}
        same_fit = {sha for sha, other in revisions.items() if other and other.fit_id == metadata.fit_id}
        marked = marks(state_dir)
        return [
            {
                "at_ms": row["at_ms"],
                "id": row["id"],
                "score": _score_for_first_threshold(row["checks"], metadata),
                "reason": row["reason"],
                "mark": marked.get(row["id"]),
            }
            for row in rows
            if row["sha"] in same_fit
        ]

    @api.get("/good-part")
    def good_part() -> dict[str, Any]:
        """Areas to ignore turn with the part, so they are drawn on a still picture of one."""
        recipe, marked = state.recipe, marks(state_dir)
        with reading(archive.folder) as database:
            passes = history.kept_passes(database, recipe.name)
        result_id = next((result_id for result_id in passes if marked.get(result_id) != "bad"), 0)
        frame, view = archive.frame(result_id), archive.view(recipe.sha)
        if not (frame and view and frame.size == view.size):
            raise NotFound("The record holds no picture of a passed part to draw on. Run some good parts first.")
        picture = describe_frame(frame, view.region)["picture"] if frame.colour is None else jpeg(frame.colour)
        return {"id": result_id, "picture": picture}

    return api


def _score_for_first_threshold(checks: list[dict[str, Any]], metadata: RecipeMetadata) -> float:
    """A new threshold moves those of all checks in proportion, except that of a label check beside others.

    This is the worst of the checks that move, in the first check's units.
    """
    thresholds = metadata.thresholds
    if metadata.needs_label and len(thresholds) > 1:
        thresholds = thresholds[:-1]
    pairs = zip(checks, thresholds, strict=False)
    return max(float(check["score"]) * (thresholds[0] / threshold) for check, threshold in pairs)
