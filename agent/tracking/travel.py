"""How far the belt moved between two frames, from the boxes of the things on it."""

import math

import numpy as np

from depthgate.models.arrays import Array

from .boxes import areas, intersection, overlaps, shifted, sides

# A shift is scored from 0 to 1 by how well it explains the boxes, less a penalty for being unexpected.
LOOSE_FIT = 0.85  # the best score of a box that is explained as new, merged or split
PENALTY = 0.25  # for each part size between a shift and the expected one
STANDSTILL_FIT = 0.93  # a belt can stop at any moment, so no shift at all has no penalty when it fits this well
UNSEEN_CHANGE = 0.35  # the share of the penalty for a shift that a start or a stop between unseen frames would give
INEXACT_WEIGHT = 0.1  # of a shift that was measured on cut-off parts, in the direction of travel
MIN_HEADING_PX = 4.0  # the grid on which parts are found; less travel than this shows no direction
SURE_SHARE = 1 / 8  # of the region's diagonal; that much travel shows its direction to a few degrees
MAX_CANDIDATES = 200  # bounds the time on a view full of litter


class Travel:
    """The belt carries everything at once, so one shift explains a frame even when parts move most of their width."""

    def __init__(self, region: Array) -> None:
        self._region = region
        self.diagonal_px = float(np.hypot(*sides(region)))
        self.step = np.zeros(2)  # pixels a frame
        self.running_step = np.zeros(2)  # the step when the belt last ran
        self._net_travel = np.zeros(2)  # over the last view's length, so that creeping back does not turn it round

    @property
    def heading(self) -> Array | None:
        """The unit vector of travel, once the belt has been seen to move."""
        length = math.hypot(*self._net_travel.tolist())
        return self._net_travel / length if length >= MIN_HEADING_PX else None

    @property
    def sure_heading(self) -> Array | None:
        """The same, once parts have gone far enough that it is not how someone laid one down."""
        return self.heading if math.hypot(*self._net_travel.tolist()) >= SURE_SHARE * self.diagonal_px else None

    def find_shift(self, before: Array, now: Array, weights: Array, frames: float, part_px: float) -> Array:
        """The shift that best lays the boxes from `frames` ago over those of now. Both may reach past the region."""
        expected = self.step * frames
        farthest = self.running_step * frames if frames > 1 else expected
        candidates = _candidates(before, now, expected, part_px + np.hypot(*farthest))
        # Evenly spaced parts also fit a shift of one pitch more, which must never become the expected one.
        candidates = candidates[np.hypot(*candidates.T) <= part_px * frames]
        shifts = np.concatenate([[expected, (0, 0)], candidates])
        standstill = 1  # its index in `shifts`

        fits = self._fits(before, intersection(now, self._region), shifts[:, None]) @ weights / weights.sum()
        unexpected_px = np.hypot(*(shifts - expected).T)
        if frames > 1 and farthest.any():  # the belt may have run for any share of the unseen time
            share_run = np.clip(shifts @ farthest / (farthest @ farthest), 0, 1)
            off_course_px = np.hypot(*(shifts - share_run[:, None] * farthest).T)
            unexpected_px = np.minimum(unexpected_px, UNSEEN_CHANGE * unexpected_px + off_course_px)
        penalties = PENALTY * unexpected_px / part_px
        if fits[standstill] >= STANDSTILL_FIT:
            penalties[standstill] = 0
        return np.asarray(shifts[np.argmax(fits - penalties)])

    def advance(self, shift: Array, frames: float, exact: bool) -> None:
        """Only a whole part shows its shift exactly; the edge of the view distorts the others."""
        self.step = shift / frames
        is_running = np.hypot(*self.step) > max(np.hypot(*self.running_step) / 2, MIN_HEADING_PX)
        if exact and is_running:
            self.running_step = self.step
        self._net_travel += shift if exact else INEXACT_WEIGHT * shift
        self._net_travel *= self.diagonal_px / max(self.diagonal_px, math.hypot(*self._net_travel.tolist()))

    def _fits(self, before: Array, seen: Array, shifts: Array) -> Array:
        """(shifts, seen): how well each shift explains each box, from 0 to 1."""
        predicted = intersection(shifted(before, shifts), self._region)
        of_larger, of_smaller = overlaps(predicted, seen)
        share_new = 1 - areas(intersection(shifted(seen, -shifts), self._region)) / areas(seen)  # was out of view
        loose = LOOSE_FIT * np.maximum(of_smaller.max(1), share_new)
        return np.asarray(np.maximum(of_larger.max(1), loose))


def _candidates(before: Array, now: Array, expected: Array, max_off_px: float) -> Array:
    """Shifts that line up a corner or the centre of some pair of boxes, the nearest to `expected` first."""
    left, top, right, bottom = (now - before[:, None]).reshape(-1, 4).T
    across = np.rint(np.concatenate([(left + right) / 2, left, left, right, right]))
    down = np.rint(np.concatenate([(top + bottom) / 2, top, bottom, top, bottom]))
    is_near = (across - expected[0]) ** 2 + (down - expected[1]) ** 2 <= max_off_px**2
    points = np.unique(across[is_near] + 1j * down[is_near])  # numpy sorts complex numbers faster than rows
    nearest = points[np.argsort(np.abs(points - complex(*expected)), kind="stable")[:MAX_CANDIDATES]]
    return np.column_stack([nearest.real, nearest.imag])
