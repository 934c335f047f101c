"""The record's rejects as examples of kinds of defect."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from depthgate.models.kinds.naming import NamedDefect, Namer, groups_alike
from depthgate.models.verdict import UNKNOWN_KIND

from . import FOLDER, marks
from .database import reading, storable

MAX_LOOKED_AT = 300  # of the newest rejects
MAX_IN_GROUP = 24  # that are offered; a person sees each before naming it


def marked_examples(state_dir: Path) -> dict[str, tuple[NamedDefect, ...]]:
    """By product, oldest first."""
    examples = defaultdict(list)
    for entry in marks.named_entries(state_dir).values():
        if entry["traits"]:
            examples[entry["recipe"]].append(NamedDefect(entry["kind"], tuple(entry["traits"])))
    return {product: tuple(named) for product, named in examples.items()}


def unnamed_groups(state_dir: Path, product: str, namer: Namer) -> list[list[dict[str, Any]]]:
    """The newest rejects that neither a person nor the station can name, in groups that look alike, largest first."""
    query = """
        SELECT id, part_id, traits, json_extract(result, '$.defects[0]') FROM results
        WHERE recipe = ? AND verdict = 'reject' ORDER BY captured_ms DESC LIMIT ?
    """
    with reading(state_dir / FOLDER) as database:
        rows = database.execute(query, (storable(product), MAX_LOOKED_AT)).fetchall()
    marked, named = marks.marks(state_dir), marks.kinds(state_dir)
    parts, all_traits = [], []
    for result_id, part_id, text, defect in rows:
        is_open = text and result_id not in named and marked.get(result_id) != "good"
        if is_open and namer.kind_of(traits := tuple(json.loads(text))) == UNKNOWN_KIND:
            parts.append({"id": result_id, "part_id": part_id, "defect": json.loads(defect)})
            all_traits.append(traits)
    return [[parts[index] for index in group[:MAX_IN_GROUP]] for group in groups_alike(all_traits)]
