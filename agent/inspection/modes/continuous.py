"""The `free` mode for continuous material: stretch after stretch, with no gap between them."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.frame import Frame
from depthgate.models.geometry.odometer import Stretches
from depthgate.models.verdict import MAX_DEFECTS, Defect, Finding, Reason, same_defect
from depthgate.models.view import Detections, View

from ..state import Line
from ..worker import Judge

REMEMBERED = 256  # defects; far more than are in view
GAP = Finding(Reason.PART_MISSED, "material went by between two frames, and was not inspected")


class Continuous:
    def __init__(self, line: Line, view: View, look: Callable[[Frame], Detections], judge: Judge) -> None:
        self._handshake, self._view, self._look, self._judge = line.handshake, view, look, judge
        self._stretches = Stretches(view.region)
        self._reported: deque[Defect] = deque(maxlen=REMEMBERED)  # at their places on the material; the judge's
        self._tail: tuple[Frame, Detections] | None = None  # the latest frame, if it shows material not yet inspected
        self._blind_frames: float | None = None  # since the last fault, while nothing can be seen

    def see(self, frame: Frame, dropped: int) -> None:
        detections = self._look(frame)
        if detections.trouble:
            return self.blind(detections.trouble, 1 + dropped)
        self._blind_frames = None
        picked = self._stretches.picks(frame, 1 + dropped)
        if self._stretches.gap:
            self._handshake.owe(frame, GAP)
        self._tail = (frame, detections) if picked or self._stretches.unseen else None
        return self.finish() if picked else None

    def blind(self, fault: Finding, frames: float) -> None:
        """A fault at once, and another for each stretch that goes by at the last speed."""
        self.finish()
        self._stretches.forget()
        waited = math.inf if self._blind_frames is None else self._blind_frames + frames
        due = waited >= self._stretches.frames_each
        self._blind_frames = 0 if due else waited
        if due:
            self._handshake.owe(None, fault)

    def finish(self) -> None:
        if self._tail:
            (frame, detections), self._tail = self._tail, None
            join = partial(self._news, self._stretches.travel_px, self._stretches.lost)
            self._judge.submit(frame, detections.parts, [self._handshake.owe(frame)], join)

    def _news(self, travel_px: Array, lost: bool, findings: list[Finding]) -> list[Finding]:
        """Without the defects that an earlier stretch reported. When in doubt one is reported again."""
        [finding] = self._view.scene.conclude(findings)
        if lost:
            self._reported.clear()
        on_material = {defect: _moved(defect, -travel_px) for defect in finding.defects}
        new = tuple(one for one, at in on_material.items() if not any(_known(at, old) for old in self._reported))
        self._reported.extend(on_material[defect] for defect in new)
        all_listed = 0 < len(finding.defects) < MAX_DEFECTS and all(one.reason <= Reason.ANOMALY for one in findings)
        if all_listed and not new:
            finding = replace(finding, reason=Reason.OK, detail="its defects were reported with an earlier stretch")
        return [replace(finding, defects=new)]


def _known(defect: Defect, reported: Defect) -> bool:
    """One that has grown a good deal is the rest of a long one, or another beside it."""
    return same_defect(defect, reported) and defect.area_px < 8 * reported.area_px


def _moved(defect: Defect, by_px: Array) -> Defect:
    x_px, y_px = np.add((defect.x_px, defect.y_px), by_px).tolist()
    return replace(defect, x_px=x_px, y_px=y_px)
