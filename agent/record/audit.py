"""The audit trail: who changed what, when, and from what. It is never trimmed."""

from pathlib import Path
from typing import Any

from depthgate.models.recipe import Recipe

from . import json_lines as lines

NAME = "audit.jsonl"  # in the station's state_dir


def note(state_dir: Path, who: str, action: str, before: Any = None, after: Any = None, detail: str = "") -> None:
    """`before` and `after` are JSON values; for a change of recipe, what `identity` gives. Raises OSError."""
    lines.append(state_dir / NAME, who=who, action=action, before=before, after=after, detail=detail)


def entries(state_dir: Path) -> list[dict[str, Any]]:
    """Oldest first, each with `at` (ISO 8601, UTC), `who`, `action`, `before`, `after` and `detail`."""
    return lines.read(state_dir / NAME)


def last_recipe(state_dir: Path) -> dict[str, Any] | None:
    """The identity of the recipe that the trail ends with."""
    afters = (entry["after"] for entry in reversed(entries(state_dir)))
    return next((after for after in afters if isinstance(after, dict) and "sha" in after), None)


def identity(recipe: Recipe) -> dict[str, Any]:
    return {"name": recipe.name, "sha": recipe.sha, "thresholds": [spec.threshold for spec in recipe.checks]}
