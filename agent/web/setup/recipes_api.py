"""The API for the recipe in use and the others, and for every change. The station's own commands carry those out."""

import re
from typing import Any

from flask import Blueprint, g, request
from pydantic import TypeAdapter

from depthgate.models.errors import InputError

from ...inspection.state import StationState
from ...recipes.store import RecipeStore
from ...record import audit
from ...record.database import reading
from ...record.marks import marks
from ...service.commands import Commands
from .. import history
from ..access import require_role
from ..archive import Archive, RecipeMetadata

MAX_AUDIT_ENTRIES = 100
ARGUMENTS = TypeAdapter(dict[str, Any])
ORIGIN = re.compile(r"(?:Revised from .* [0-9a-f]{12}|Made) by (?P<who>.*?)(?:: (?P<change>.*))?\.")  # see `signed`
# Reasons that another threshold can turn into a pass, or the reverse. A wrong size or a fault stays one.
BY_THRESHOLD = ("ok", "anomaly")
BY_LABEL_THRESHOLD = ("ok", "wrong_label", "unknown_part")


def command_routes(state: StationState, commands: Commands) -> Blueprint:
    api = Blueprint("commands", __name__)

    @api.post("/<any(activate, rollback, revise, teach, cancel, mark, label):name>")
    def command(name: str) -> dict[str, Any]:
        arguments = ARGUMENTS.validate_json(request.data)
        if not (name in ("mark", "label") or (name == "activate" and only_changes_product(arguments))):
            require_role("engineer")
        return commands.run(name, arguments, g.who)

    def only_changes_product(arguments: dict[str, Any]) -> bool:
        """To the revision that is in force for it, as a PLC may."""
        in_force = [(row["name"], row["sha"]) for row in RecipeStore(state.config).listing() if row["current"]]
        return (arguments.get("name"), arguments.get("sha")) in in_force and not arguments.get("allow_escapes")

    @api.get("/changes/<int:change_id>")
    def change(change_id: int) -> dict[str, Any]:
        return commands.run("change", {"id": change_id})

    @api.get("/recipes")
    def recipes() -> dict[str, Any]:
        entries = audit.entries(state.config.state_dir)
        rows = [row | _story(row, entries) for row in commands.run("recipes", {})["recipes"]]
        return {"recipes": rows, "rollback": _rollback_target(RecipeStore(state.config))}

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
        recipe, metadata = archive.in_use()
        return {
            "recipe": recipe.name,
            "recipe_sha": recipe.sha,
            "size": metadata.view.size,
            "region": metadata.view.region,
            "thresholds": metadata.thresholds,
            "needs_label": metadata.needs_label,
            "labels": metadata.labels,
            "scores": recent_scores(recipe.name, metadata),
        }

    def recent_scores(product: str, metadata: RecipeMetadata) -> list[history.Row]:
        """Scores by another fit of the product say nothing of this one's threshold, so they are left out."""
        with reading(archive.folder) as database:
            rows = history.recent_scores(database, product)
        revisions = {sha: archive.metadata(sha) for sha in {row["sha"] for row in rows}}
        same_fit = {sha for sha, other in revisions.items() if other and other.fit_id == metadata.fit_id}
        only_labels = metadata.needs_label and len(metadata.thresholds) == 1
        marked = marks(state_dir)
        return [
            {
                "at_ms": row["at_ms"],
                "id": row["id"],
                "score": _score_for_first_threshold(row["checks"], metadata),
                "reason": row["reason"],
                "by_threshold": row["reason"] in (BY_LABEL_THRESHOLD if only_labels else BY_THRESHOLD),
                "mark": marked.get(row["id"]),
            }
            for row in rows
            if row["sha"] in same_fit
        ]

    return api


def _story(row: dict[str, Any], entries: list[dict[str, Any]]) -> dict[str, Any]:
    """Who made a revision and what they changed; and when and by whom it was last put in use, if ever."""
    origin = ORIGIN.fullmatch(row["origin"])
    uses = [(place, entry) for place, entry in enumerate(entries, 1) if _is_revision(entry["after"], row)]
    use_order, used = uses[-1] if uses else (0, None)
    return {
        "made_by": origin and origin["who"],
        "change": origin and origin["change"],
        "used_at": used and used["at"],
        "used_by": used and used["who"],
        "use_order": use_order,
    }


def _is_revision(identity: Any, row: dict[str, Any]) -> bool:
    return isinstance(identity, dict) and (identity.get("name"), identity.get("sha")) == (row["name"], row["sha"])


def _rollback_target(store: RecipeStore) -> dict[str, str] | None:
    try:
        choice = store.choice().rolled_back()
    except InputError:
        return None
    return choice.trails[choice.product or ""][-1]._asdict()


def _score_for_first_threshold(checks: list[dict[str, Any]], metadata: RecipeMetadata) -> float:
    """A new threshold moves those of all checks in proportion, except that of a label check beside others.

    This is the worst of the checks that move, in the first check's units.
    """
    thresholds = metadata.thresholds
    if metadata.needs_label and len(thresholds) > 1:
        thresholds = thresholds[:-1]
    pairs = zip(checks, thresholds, strict=False)
    return max(float(check["score"]) * (thresholds[0] / threshold) for check, threshold in pairs)
