"""The `free` mode for continuous material: stretch after stretch, with no gap between them."""

import math
from collections import deque
from dataclasses import replace
from functools import partial

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.frame import Frame
from depthgate.models.geometry.odometer import Stretches
from depthgate.models.verdict import MAX_DEFECTS, Defect, Finding, Reason, same_defect
from depthgate.models.view import Detections

from .mode import Mode, ModeContext

MAX_REMEMBERED = 256  # defects; far more than are in view
MAX_GROWTH = 8  # times its area; a defect that has grown more is the rest of a long one, or another beside it

GAP = Finding(Reason.PART_MISSED, "material went by between two frames, and was not inspected")


class ContinuousMode(Mode):
    def __init__(self, context: ModeContext) -> None:
        self._context = context
        self._stretches = Stretches(context.recipe.view.region)
        self._uninspected: tuple[Frame, Detections] | None = None  # the latest frame, if it shows new material
        self._frames_since_fault: float | None = None  # while nothing can be seen
        # At their positions on the material. Only the worker's thread uses it.
        self._reported: deque[Defect] = deque(maxlen=MAX_REMEMBERED)

    def on_frame(self, frame: Frame, dropped: int) -> None:
        detections = self._context.detect(frame)
        if detections.trouble:
            self.on_no_frame(detections.trouble, 1 + dropped)
            return
        self._frames_since_fault = None
        is_due = self._stretches.picks(frame, 1 + dropped)
        if self._stretches.gap:
            self._context.handshake.open_ticket(frame, GAP)
        self._uninspected = (frame, detections) if is_due or self._stretches.unseen else None
        if is_due:
            self._inspect_latest()

    def on_no_frame(self, fault: Finding, frames: float) -> None:
        """A fault at once, and another for each stretch that goes by at the last known speed."""
        self._inspect_latest()
        self._stretches.forget()
        waited = math.inf if self._frames_since_fault is None else self._frames_since_fault + frames
        if waited >= self._stretches.frames_each:
            self._context.handshake.open_ticket(None, fault)
            waited = 0
        self._frames_since_fault = waited

    def finish(self) -> None:
        self._inspect_latest()

    def _inspect_latest(self) -> None:
        if self._uninspected is None:
            return
        frame, detections = self._uninspected
        self._uninspected = None
        ticket = self._context.handshake.open_ticket(frame)
        combine = partial(self._without_reported_defects, self._stretches.travel_px, self._stretches.lost)
        self._context.submit(frame, detections.parts, [ticket], combine)

    def _without_reported_defects(self, travel_px: Array, travel_lost: bool, tiles: list[Finding]) -> list[Finding]:
        """One finding for the stretch, without what an earlier one reported. In doubt, a defect is reported again."""
        [finding] = self._context.recipe.view.scene.conclude(tiles)
        if travel_lost:
            self._reported.clear()
        on_material = {defect: _moved(defect, -travel_px) for defect in finding.defects}
        new_defects = tuple(defect for defect in on_material if not self._was_reported(on_material[defect]))
        self._reported.extend(on_material[defect] for defect in new_defects)

        all_are_listed = 0 < len(finding.defects) < MAX_DEFECTS
        nothing_else_is_wrong = all(tile.reason in (Reason.OK, Reason.ANOMALY) for tile in tiles)
        if all_are_listed and nothing_else_is_wrong and not new_defects:
            finding = replace(finding, reason=Reason.OK, detail="its defects were reported with an earlier stretch")
        return [replace(finding, defects=new_defects)]

    def _was_reported(self, defect: Defect) -> bool:
        return any(same_defect(defect, old) and defect.area_px < MAX_GROWTH * old.area_px for old in self._reported)


def _moved(defect: Defect, by_px: Array) -> Defect:
    x_px, y_px = np.add((defect.x_px, defect.y_px), by_px).tolist()
    return replace(defect, x_px=x_px, y_px=y_px)
