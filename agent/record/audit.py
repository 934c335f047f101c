"""The audit trail: who changed what, when, and from what. It is never trimmed."""

from pathlib import Path
from typing import Any

from depthgate.models.recipe import Recipe

from . import json_lines

FILE = "audit.jsonl"  # in the state folder


def note(state_dir: Path, who: str, action: str, before: Any = None, after: Any = None, detail: str = "") -> None:
    """`before` and `after` are JSON values; for a change of recipe, what `identity` gives. Raises OSError."""
    json_lines.append(state_dir / FILE, who=who, action=action, before=before, after=after, detail=detail)


def entries(state_dir: Path) -> list[dict[str, Any]]:
    """Oldest first, each with `at` (ISO 8601, UTC), `who`, `action`, `before`, `after` and `detail`."""
    return json_lines.read(state_dir / FILE)


def identity(recipe: Recipe) -> dict[str, Any]:
    return {"name": recipe.name, "sha": recipe.sha, "thresholds": [spec.threshold for spec in recipe.checks]}


def last_recipe(state_dir: Path) -> dict[str, Any] | None:
    """The identity of the recipe that the trail ends with."""
    return next((entry["after"] for entry in reversed(entries(state_dir)) if _is_recipe(entry["after"])), None)


def shas_ever_active(state_dir: Path) -> set[str]:
    sides = [entry[side] for entry in entries(state_dir) for side in ("before", "after")]
    return {side["sha"] for side in sides if _is_recipe(side)}


def is_change_of_recipe(entry: dict[str, Any]) -> bool:
    return _is_recipe(entry["after"]) and entry["after"] != entry["before"]


def _is_recipe(value: Any) -> bool:
    return isinstance(value, dict) and "sha" in value
