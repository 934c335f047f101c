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
        there = [part for part in nearest_first if (_is_inside(part, window) if window else self._is_at_spot(part))]
        part = self._overhanging(parts, there[0], place) if there else nearest_first[0]
        if not part.whole:
            return part.placed(Finding(Reason.PART_CUT_OFF, "the part touches the edge of the region"))
        if there and (window or self._is_at_learned_place(part)):
            return part
        nearest = f"the nearest is at pixel {part.x_px:.0f},{part.y_px:.0f}"
        return Finding(
            Reason.PART_MISSING, f"no part is at the trigger; {nearest}. If it belongs there, see trigger.window"
        )

    def _is_at_spot(self, part: Part) -> bool:
        view = self._view
        along_px, across_px = self._offset_px(part, view.spot_px)
        length_px, width_px = self._sides_px(part)
        stray_px = STRAY_ROOM * view.stray_px
        # A recording of the belt shows parts all along their way, which says nothing of the trigger.
        max_along_px = 0 if view.step_mm else min(stray_px, MAX_OFF * length_px)
        if view.step_mm or view.layout.travel_known:
            max_across_px = view.stray_px + width_px / 2
        else:  # the belt may as well run this way
            max_across_px = max(stray_px, width_px / 2)
        return abs(along_px) <= max(max_along_px, length_px / 2) and abs(across_px) <= max_across_px

    def _is_at_learned_place(self, part: Part) -> bool:
        """It learns from this part either way, so that a photo-eye that was moved is followed."""
        along_px, _ = self._offset_px(part, self._view.spot_px)
        learned_px = sorted(self._learned_px)
        self._learned_px.append(along_px)
        if len(learned_px) < MIN_TRIGGERS:
            return True
        odd = int(ODD_SHARE * len(learned_px))
        length_px, _ = self._sides_px(part)
        return learned_px[odd] - length_px / 2 <= along_px <= learned_px[-1 - odd] + length_px / 2

    def _overhanging(self, parts: Sequence[Part], nearest: Part, place: tuple[float, float]) -> Part:
        """A part over the side of the view that is plainly the one which broke the beam; or else `nearest`."""
        length_px, _ = self._sides_px(nearest)
        max_along_px = abs(self._offset_px(nearest, place)[0]) - NEARER * length_px
        cut_off = (part for part in parts if not part.whole and part.area_px > MIN_OVERHANG * nearest.area_px)
        return next((part for part in cut_off if abs(self._offset_px(part, place)[0]) < max_along_px), nearest)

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


def _is_inside(part: Part, window: Window) -> bool:
    return 0 <= part.x_px - window.x <= window.width and 0 <= part.y_px - window.y <= window.height
