"""Where a part lies at its trigger, so that a neighbour never answers for one that is missing."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from depthgate.models.camera.lens import Window
from depthgate.models.geometry.parts import Part
from depthgate.models.verdict import Finding, Reason
from depthgate.models.view import View

STRAY_ROOM = 1.15  # times the farthest that calibration saw a part from its spot
MAX_OFF = 0.8  # of its length, along the travel. The next part is at least a whole length off
MIN_TRIGGERS, MAX_TRIGGERS = 20, 50  # from which the line's own place is learned
ODD_SHARE = 0.1  # of those at either end are left out; they may have been neighbours
MIN_OVERHANG = 0.25  # of a part's area must be in view, for something at the edge to be the trigger's part
NEARER = 0.25  # of a part's length, by which that must be nearer to the trigger than any whole part


class TriggerPlace:
    """It is the station file's window, or else the recipe's spot. The line's own triggers can only narrow that."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._heading = view.layout.heading
        self._learned_px: deque[float] = deque(maxlen=MAX_TRIGGERS)  # along the travel, from the spot

    def part_for(self, parts: Sequence[Part], window: Window | None) -> Part | Finding:
        """The part that a trigger is about, or the fault that answers it."""
        if not parts:
            return Finding(Reason.PART_MISSING, "no part is in view")
        place = window.middle if window else self._view.spot_px
        nearest_first = sorted(parts, key=lambda part: math.dist((part.x_px, part.y_px), place))
        part = next((part for part in nearest_first if self._is_at_place(part, window)), None)
        if part is None:
            return _fault_for(nearest_first[0])
        if overhanging := self._overhanging_part(parts, part, place):
            return _fault_for(overhanging)
        if not part.whole:
            return _fault_for(part)
        if window:
            return part
        is_where_triggers_come = self._is_at_learned_place(part)
        self._learn_from(part)  # even if it is not, so that a photo-eye that was moved is followed
        return part if is_where_triggers_come else _fault_for(part)

    def _is_at_place(self, part: Part, window: Window | None) -> bool:
        return _is_inside(part, window) if window else self._is_at_spot(part)

    def _is_at_spot(self, part: Part) -> bool:
        view = self._view
        along_px, across_px = self._offset_px(part, view.spot_px)
        length_px, width_px = self._sides_px(part)
        stray_px = STRAY_ROOM * view.stray_px
        max_along_px = length_px / 2  # the part covers the spot
        if not view.step_mm:  # a recording shows parts all along their way, which says nothing of the trigger
            max_along_px = max(max_along_px, min(stray_px, MAX_OFF * length_px))
        if view.step_mm or view.layout.travel_known:
            max_across_px = view.stray_px + width_px / 2
        else:  # the next part may come from this side, so there is no room to spare
            max_across_px = max(stray_px, width_px / 2)
        return abs(along_px) <= max_along_px and abs(across_px) <= max_across_px

    def _is_at_learned_place(self, part: Part) -> bool:
        """Whether it reaches to where parts lay at the last triggers."""
        learned_px = sorted(self._learned_px)
        if len(learned_px) < MIN_TRIGGERS:
            return True
        odd = int(ODD_SHARE * len(learned_px))
        earliest_px, latest_px = learned_px[odd], learned_px[-1 - odd]
        along_px, _ = self._offset_px(part, self._view.spot_px)
        length_px, _ = self._sides_px(part)
        return earliest_px - length_px / 2 <= along_px <= latest_px + length_px / 2

    def _learn_from(self, part: Part) -> None:
        along_px, _ = self._offset_px(part, self._view.spot_px)
        self._learned_px.append(along_px)

    def _overhanging_part(self, parts: Sequence[Part], nearest: Part, place: tuple[float, float]) -> Part | None:
        """One that hangs over the side of the view, and plainly broke the beam before `nearest` could."""
        length_px, _ = self._sides_px(nearest)
        nearest_along_px, _ = self._offset_px(nearest, place)
        max_along_px = abs(nearest_along_px) - NEARER * length_px
        cut_off = (part for part in parts if not part.whole and part.area_px > MIN_OVERHANG * nearest.area_px)
        return next((part for part in cut_off if abs(self._offset_px(part, place)[0]) < max_along_px), None)

    def _offset_px(self, part: Part, place: tuple[float, float]) -> tuple[float, float]:
        """Along the travel and across it."""
        cos, sin = self._heading.tolist()
        x_px, y_px = part.x_px - place[0], part.y_px - place[1]
        return x_px * cos + y_px * sin, y_px * cos - x_px * sin

    def _sides_px(self, part: Part) -> tuple[float, float]:
        """Its length along the travel, and its width."""
        cos, sin = self._heading.tolist()
        length_px, width_px = np.ptp(part.outline_px @ np.array([[cos, -sin], [sin, cos]]), axis=0).tolist()
        return length_px, width_px


def _fault_for(part: Part) -> Finding:
    """Why this part cannot answer the trigger: it is cut off, or else it is in the wrong place."""
    if not part.whole:
        return part.placed(Finding(Reason.PART_CUT_OFF, "the part touches the edge of the region"))
    nearest = f"the nearest is at pixel {part.x_px:.0f},{part.y_px:.0f}"
    return Finding(
        Reason.PART_MISSING, f"no part is at the trigger; {nearest}. If it belongs there, see trigger.window"
    )


def _is_inside(part: Part, window: Window) -> bool:
    return 0 <= part.x_px - window.x <= window.width and 0 <= part.y_px - window.y <= window.height
