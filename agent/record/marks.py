"""What people say that recorded parts really were, and the kept set that their frames make."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from depthgate.calibration.datasets import Case, read_frames, write_frame
from depthgate.calibration.datasets.images import encoded, read_mask
from depthgate.calibration.datasets.listing import Lazy
from depthgate.calibration.revision.compare import Known
from depthgate.calibration.samples import MARKED
from depthgate.calibration.taught import digest_of
from depthgate.models.errors import InputError
from depthgate.models.kinds.naming import checked_kind
from depthgate.models.maps import AnomalyMap
from depthgate.models.recipe import write_whole
from depthgate.models.verdict import UNKNOWN_KIND

from . import FOLDER, audit, json_lines, query
from .maps import recorded_map
from .masks import RelativeBox, defect_mask

Truth = Literal["good", "bad"]

FILE = "marks.jsonl"  # in the state folder
KEPT = "kept"  # kept/<product>/<good or bad>/<result id>/ is a frames folder of one frame, outside the record's quota
# Beside that frame:
PLACE = "place.json"
LABEL = "label.json"
MASK = "gt/defect.png"


def mark(
    state_dir: Path,
    result_id: int,
    truth: Truth | None,
    who: str,
    boxes: Sequence[RelativeBox] = (),
    kind: str | None = None,
) -> bool:
    """Say what a part really was; None takes that back. Returns whether its frame is now in the kept set.

    `kind` names a bad part's first defect. It lasts while the part is marked bad, and `unknown` takes it back.
    """
    if kind is not None and truth != "bad":
        raise InputError(f"result {result_id}: a kind is for a part that is marked bad")
    name = f"{result_id:012d}"
    result = query.by_id(state_dir / FOLDER, result_id) or _result_of_kept_frame(state_dir, name)
    if result is None:
        raise InputError(f"the record holds no result {result_id}")
    anomaly_map = recorded_map(state_dir / FOLDER, result_id)
    if boxes and not (truth == "bad" and anomaly_map):
        raise InputError(f"result {result_id}: boxes are for a bad part whose scored picture is on record")

    naming = {} if kind is None else _naming(state_dir, result_id, result["recipe"], checked_kind(kind))

    product = state_dir / KEPT / result["recipe"]
    draft = product / ".draft" / name
    shutil.rmtree(draft, ignore_errors=True)
    draft.parent.mkdir(parents=True, exist_ok=True)
    folder = next(product.glob(f"*/{name}"), None)  # a frame that is kept already stays there until all is written
    if folder is None and truth and result["picture"]:
        folder = _copy_frame(result, draft)
    digest = _digest_in(folder) if folder else None
    if folder and truth:
        if truth == "bad" and anomaly_map and (boxes or not (folder / MASK).exists()):
            _write_mask(folder, anomaly_map, query.scored_threshold(result), boxes)
        (product / truth).mkdir(exist_ok=True)
        folder.rename(product / truth / name)
    elif folder:
        folder.rename(draft)  # first out of the kept set as a whole, so that no reader meets half of it
        shutil.rmtree(draft, ignore_errors=True)

    before = marks(state_dir).get(result_id, result["verdict"])
    json_lines.append(state_dir / FILE, id=result_id, truth=truth, frame=digest, boxes=list(boxes), **naming)
    detail = f"result {result_id}, of the kind {naming['kind']}" if naming else f"result {result_id}"
    audit.note(state_dir, who, "mark", before, truth, detail)
    return bool(folder and truth)


def marks(state_dir: Path) -> dict[int, Truth]:
    """The mark of each result that has one, by its id."""
    latest = {entry["id"]: entry["truth"] for entry in json_lines.read(state_dir / FILE)}
    return {result_id: truth for result_id, truth in latest.items() if truth}


def named_entries(state_dir: Path) -> dict[int, dict[str, Any]]:
    """The `kind`, `recipe` and `traits` of each part that has a name, by its result's id, in the order of naming."""
    named: dict[int, dict[str, Any]] = {}
    for entry in json_lines.read(state_dir / FILE):
        if entry["truth"] != "bad" or "kind" in entry:
            named.pop(entry["id"], None)
        if entry.get("kind", UNKNOWN_KIND) != UNKNOWN_KIND:
            named[entry["id"]] = entry
    return named


def kinds(state_dir: Path) -> dict[int, str]:
    """The kind that a person gave each part, by its result's id."""
    return {result_id: entry["kind"] for result_id, entry in named_entries(state_dir).items()}


def boxes_of(state_dir: Path, result_id: int) -> list[RelativeBox]:
    """Those that were last drawn on a part's defects. They last until its mark is taken off."""
    boxes: list[RelativeBox] = []
    for entry in json_lines.read(state_dir / FILE):
        if entry["id"] == result_id:
            boxes = (entry.get("boxes") or boxes) if entry["truth"] else []
    return boxes


def withdrawn(state_dir: Path, truth: Truth) -> set[str]:
    """The digests of the frames that have had a mark, and are not now marked so. No fit may learn that they are."""
    marked = marks(state_dir)
    entries = json_lines.read(state_dir / FILE)
    return {entry["frame"] for entry in entries if entry.get("frame") and marked.get(entry["id"]) != truth}


def kept_set(state_dir: Path, product: str, truth: Truth) -> list[Known]:
    """Oldest first. No frame is read until it is asked for."""
    known = []
    for place_file in sorted((state_dir / KEPT / product / truth).glob(f"*/{PLACE}")):
        folder = place_file.parent
        x_mm, y_mm = json.loads(place_file.read_text())
        place_mm = None if x_mm is None else (x_mm, y_mm)
        label = json.loads((folder / LABEL).read_text()) if (folder / LABEL).exists() else None
        known.append(Known(f"result {folder.name.lstrip('0')}", truth == "good", read_frames(folder), place_mm, label))
    return known


def marked_bad(state_dir: Path, product: str) -> Sequence[Case]:
    """The parts marked bad whose defect has a place: the station's outline, or a person's boxes."""

    def case(mask: Path) -> Case:
        return Case(read_frames(mask.parents[1])[0], MARKED, read_mask(mask))

    return Lazy(partial(case, mask) for mask in sorted((state_dir / KEPT / product / "bad").glob(f"*/{MASK}")))


def _naming(state_dir: Path, result_id: int, product: str, kind: str) -> dict[str, Any]:
    """The traits are copied, so that the example outlives its result."""
    earlier = named_entries(state_dir).get(result_id, {}).get("traits")
    return {"kind": kind, "recipe": product, "traits": query.traits_of(state_dir / FOLDER, result_id) or earlier}


def _result_of_kept_frame(state_dir: Path, name: str) -> dict[str, Any] | None:
    """A kept frame outlives its result, and its mark can still be changed."""
    folder = next(state_dir.glob(f"{KEPT}/*/*/{name}"), None)
    return {"recipe": folder.parents[1].name, "verdict": None} if folder else None


def _digest_in(folder: Path) -> str | None:
    try:
        return digest_of(read_frames(folder)[0])
    except InputError:  # a damaged frame is a good reason to take its mark back
        return None


def _copy_frame(result: dict[str, Any], folder: Path) -> Path:
    write_frame(folder, replace(read_frames(Path(result["picture"]))[0], name=folder.name))
    for file in list(folder.rglob("*.*")):  # force it onto the disk, as a torn frame would block every activation
        write_whole(file, file.read_bytes())
    if result.get("label"):
        write_whole(folder / LABEL, json.dumps(result["label"]).encode())
    write_whole(folder / PLACE, json.dumps([result["x_mm"], result["y_mm"]]).encode())
    return folder


def _write_mask(folder: Path, anomaly_map: AnomalyMap, threshold: Any, boxes: Sequence[RelativeBox]) -> None:
    mask = defect_mask(anomaly_map, threshold, boxes, read_frames(folder)[0].size)
    if mask.any():
        write_whole(folder / MASK, encoded(np.where(mask, 255, 0).astype(np.uint8), ".png"))
