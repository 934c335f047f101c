"""How far the belt moved between two frames, from the boxes of the things on it.

A box is left, top, right, bottom, in pixels.
"""

import numpy as np

from depthgate.models.arrays import Array

LOOSE_FIT = 0.85  # of a box that is explained as new, merged or split
SURPRISE = 0.25  # what a shift pays, against a perfect fit of 1, for each part size between it and the expected one
STOOD_FIT = 0.93  # a belt can stop at any moment, so standing still pays nothing when it fits this well
UNSEEN_CHANGE = 0.35  # of that, for a shift that a start or a stop between unseen frames would give
MIN_HEADING_PX = 4.0
MAX_CANDIDATES = 200  # bounds the time on a view full of litter


def areas(boxes: Array) -> Array:
    sides = np.maximum(boxes[..., 2:] - boxes[..., :2], 0)
    return np.asarray(sides[..., 0] * sides[..., 1])


def common(one: Array, other: Array) -> Array:
    return np.concatenate([np.maximum(one[..., :2], other[..., :2]), np.minimum(one[..., 2:], other[..., 2:])], -1)


def moved(boxes: Array, shift: Array) -> Array:
    return np.asarray(boxes + np.concatenate([shift, shift], -1))


def overlaps(before: Array, now: Array) -> tuple[Array, Array]:
    """(..., N, 4) and (M, 4) give (..., N, M) twice: their overlap as a share of the larger box, and of the smaller."""
    left, top, right, bottom = np.moveaxis(before, -1, 0)[..., None]
    shared = np.maximum(np.minimum(right, now[:, 2]) - np.maximum(left, now[:, 0]), 0)
    shared *= np.maximum(np.minimum(bottom, now[:, 3]) - np.maximum(top, now[:, 1]), 0)
    sizes = np.maximum(areas(before), 1)[..., None], np.maximum(areas(now), 1)
    return shared / np.maximum(*sizes), shared / np.minimum(*sizes)


def likeness(before: Array, now: Array) -> Array:
    return overlaps(before, now)[0]


class Travel:
    """The belt carries everything at once, so one shift explains a frame even when parts move most of their width."""

    def __init__(self, region: Array) -> None:
        self._region = region
        self.span_px = float(np.hypot(*(region[2:] - region[:2])))
        self.step = np.zeros(2)  # pixels a frame
        self._running = np.zeros(2)  # the step when it last ran
        self._net = np.zeros(2)  # the last view's length of travel, so that creeping back does not turn it round

    @property
    def heading(self) -> Array | None:
        """The unit vector of travel, once the belt has been seen to move."""
        length = np.hypot(*self._net)
        return self._net / length if length >= MIN_HEADING_PX else None

    def find_shift(self, before: Array, now: Array, weights: Array, frames: float, size: float) -> Array:
        """The shift that best lays the boxes from `frames` ago over those of now. Both may reach past the region."""
        expected = self.step * frames
        farthest = self._running * frames if frames > 1 else expected
        shifts = _candidates(before, now, expected, size + np.hypot(*farthest))
        # Evenly spaced parts also fit a shift of one pitch more, which must never become the expected one.
        shifts = np.concatenate([[expected, (0, 0)], shifts[np.hypot(*shifts.T) <= size * frames]])
        fits = self._fits(before, common(now, self._region), shifts[:, None]) @ weights / weights.sum()
        off = np.hypot(*(shifts - expected).T)
        if frames > 1 and farthest.any():
            on_the_way = np.clip(shifts @ farthest / (farthest @ farthest), 0, 1)[:, None] * farthest
            off = np.minimum(off, UNSEEN_CHANGE * off + np.hypot(*(shifts - on_the_way).T))
        surprise = SURPRISE * off / size
        if fits[1] >= STOOD_FIT:
            surprise[1] = 0
        return np.asarray(shifts[np.argmax(fits - surprise)])

    def _fits(self, before: Array, seen: Array, shifts: Array) -> Array:
        """(shifts, seen): how well each shift explains each box, from 0 to 1."""
        laid = common(moved(before, shifts), self._region)
        new = 1 - areas(common(moved(seen, -shifts), self._region)) / areas(seen)  # was out of view before
        alike, inside = (shares.max(1) for shares in overlaps(laid, seen))
        return np.asarray(np.maximum(alike, LOOSE_FIT * np.maximum(inside, new)))

    def advance(self, shift: Array, frames: float, exact: bool) -> None:
        """Only a whole part shows its shift exactly; the edge of the view distorts the others."""
        self.step = shift / frames
        if exact and np.hypot(*self.step) > max(np.hypot(*self._running) / 2, MIN_HEADING_PX):
            self._running = self.step
        self._net += shift if exact else shift / 10
        self._net *= self.span_px / max(self.span_px, np.hypot(*self._net))


def _candidates(before: Array, now: Array, expected: Array, most_off: float) -> Array:
    """Shifts that line up a corner or the centre of some pair of boxes, the least surprising first."""
    sides = (now - before[:, None]).reshape(-1, 4)
    centres = (sides[:, :2] + sides[:, 2:]) / 2
    shifts = np.concatenate([centres, sides[:, [[0, 1], [0, 3], [2, 1], [2, 3]]].reshape(-1, 2)])
    shifts, usual = np.round(shifts[:, 0] + 1j * shifts[:, 1]), complex(*expected)  # these sort faster than rows
    shifts = np.unique(shifts[np.abs(shifts - usual) <= most_off])
    shifts = shifts[np.argsort(np.abs(shifts - usual), kind="stable")[:MAX_CANDIDATES]]
    return np.column_stack([shifts.real, shifts.imag])
