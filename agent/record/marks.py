"""What people say that recorded parts really were, and the kept set that their frames make."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from depthgate.calibration.datasets import Case, read_frames, write_frame
from depthgate.calibration.datasets.images import read_mask
from depthgate.calibration.datasets.listing import Lazy
from depthgate.calibration.revision.compare import Known
from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.recipe import write_whole

from . import FOLDER, audit, query
from . import json_lines as lines
from .maps import recorded_map
from .masks import Share, defect_mask

Truth = Literal["good", "bad"]

NAME = "marks.jsonl"
KEPT = "kept"  # kept/<product>/<good or bad>/<result id>/ is a frames folder of one frame, outside the record's quota
PLACE, LABEL, MASK = "place.json", "label.json", "gt/defect.png"


def mark(state_dir: Path, result_id: int, truth: Truth | None, who: str, boxes: Sequence[Share] = ()) -> bool:
    """Say what a part really was; None takes that back. Returns whether its frame is now in the kept set."""
    result = next(query.find(state_dir / FOLDER, query.Filter(id=result_id)), None)
    name = f"{result_id:012d}"
    if result is None and (kept_frame := next(state_dir.glob(f"{KEPT}/*/*/{name}"), None)):  # it outlives its result
        result = {"recipe": kept_frame.parents[1].name, "verdict": None}
    if result is None:
        raise InputError(f"the record holds no result {result_id}")
    found = recorded_map(state_dir / FOLDER, result_id)
    if boxes and not (truth == "bad" and found):
        raise InputError(f"result {result_id}: boxes are for a bad part whose scored picture is on record")
    product = state_dir / KEPT / result["recipe"]
    draft = product / ".draft" / name
    shutil.rmtree(draft, ignore_errors=True)
    draft.parent.mkdir(parents=True, exist_ok=True)
    folder = next(product.glob(f"*/{name}"), draft)  # a kept frame stays where it is until all is written
    if folder == draft and truth and result["picture"]:
        write_frame(draft, replace(read_frames(Path(result["picture"]))[0], name=name))
        for file in list(draft.rglob("*.*")):  # onto the disk, as a torn frame would block every activation
            write_whole(file, file.read_bytes())
        if result.get("label"):
            write_whole(draft / LABEL, json.dumps(result["label"]).encode())
        write_whole(draft / PLACE, json.dumps([result["x_mm"], result["y_mm"]]).encode())
    if kept := bool(truth and folder.exists()):
        if found and truth == "bad" and (boxes or not (folder / MASK).exists()):
            threshold = (result["late"] or result)["threshold"]
            _write_mask(folder / MASK, defect_mask(found, threshold, boxes, read_frames(folder)[0].size))
        (product / str(truth)).mkdir(exist_ok=True)
    if folder.exists():
        folder.rename(product / str(truth) / name if kept else draft)
    shutil.rmtree(draft, ignore_errors=True)
    before = marks(state_dir).get(result_id, result["verdict"])
    lines.append(state_dir / NAME, id=result_id, truth=truth)
    audit.note(state_dir, who, "mark", before, truth, f"result {result_id}")
    return kept


def marks(state_dir: Path) -> dict[int, Truth]:
    """The mark of each result that has one, by its id."""
    latest = {entry["id"]: entry["truth"] for entry in lines.read(state_dir / NAME)}
    return {result_id: truth for result_id, truth in latest.items() if truth}


def kept_set(state_dir: Path, product: str, truth: Truth) -> list[Known]:
    """Oldest first. No frame is read until it is asked for."""
    known = []
    for place in sorted((state_dir / KEPT / product / truth).glob(f"*/{PLACE}")):
        x_mm, y_mm = json.loads(place.read_text())
        name = f"result {place.parent.name.lstrip('0')}"
        label = json.loads(file.read_text()) if (file := place.with_name(LABEL)).exists() else None
        at_mm = None if x_mm is None else (x_mm, y_mm)
        known.append(Known(name, truth == "good", read_frames(place.parent), at_mm, label))
    return known


def marked_bad(state_dir: Path, product: str) -> Sequence[Case]:
    """The parts marked bad whose defect has a place: the station's outline, or a person's boxes."""

    def case(mask: Path) -> Case:
        return Case(read_frames(mask.parents[1])[0], "marked", read_mask(mask))

    return Lazy(partial(case, mask) for mask in sorted((state_dir / KEPT / product / "bad").glob(f"*/{MASK}")))


def _write_mask(file: Path, mask: Array) -> None:
    if mask.any():
        write_whole(file, cv2.imencode(".png", mask.view(np.uint8) * 255)[1].tobytes())
