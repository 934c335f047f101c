"""Holding a recipe's direction of travel against the one that the tracker measures."""

import logging

from depthgate.models.arrays import Array
from depthgate.models.view import View

from ...config.cell import CellSettings
from ..alarms import Alarm, Alarms

log = logging.getLogger(__name__)

MAX_OFF_DEGREES = 10  # parts that drift or spin on their way seem to travel this far off
SQUARE_DEGREES = 3  # travel that is this near to the picture's rows or columns is taken to run along them


class Direction:
    def __init__(self, view: View, alarms: Alarms) -> None:
        self.turn_degrees = 0.0  # from the recipe's x to the one that results give
        self._view = view
        self._alarms = alarms

    def update(self, heading_px: Array | None, cell: CellSettings) -> None:
        """x follows the belt where the recipe only assumed it. Axes that a person has built on are not moved."""
        view, layout = self._view, self._view.layout
        if heading_px is None or not view.uses_depth:  # without depth, results have no x and y
            return
        degrees = view.degrees_on_plane(heading_px)
        square_degrees = 90 * round(degrees / 90)
        if abs(degrees - square_degrees) < SQUARE_DEGREES:
            degrees = square_degrees
        is_fixed = layout.travel_known or cell.builds_on(layout)
        if is_fixed:
            self.turn_degrees = 0.0
        off_degrees = (degrees - layout.travel_degrees - self.turn_degrees + 180) % 360 - 180
        if abs(off_degrees) <= MAX_OFF_DEGREES:
            self._alarms.clear(Alarm.TRAVEL)
            return
        measured = f"parts travel at {degrees:.0f} degrees in the picture (0 right, 90 down)"
        if is_fixed:
            remedy = f"run `depthgate recalibrate --bind --travel {degrees:.0f}`"
            self._alarms.set(Alarm.TRAVEL, f"{measured}, but x runs at {layout.travel_degrees:.0f}; {remedy}")
        else:
            self.turn_degrees += off_degrees
            self._alarms.clear(Alarm.TRAVEL)
            log.info("%s, and x now runs that way", measured)
