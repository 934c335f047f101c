"""How far continuous material has travelled, from its own texture."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from ..arrays import Array
from ..camera.lens import Window
from ..frame import Frame

SIDE = 256  # of the picture that is matched, at most
SURE = 7.0  # standard deviations that a match must stand out by
MIN_MOVED_SHARE = 1 / 8  # of the match in place; weaker matches elsewhere are its echoes
RIVAL_SHARE = 0.7  # of the best match; a second one this strong means a repeating pattern
CHANGED = 8.0  # times the usual difference between two pictures of standing material
OVERLAP = 0.2  # of the region, between one inspected frame and the next


class _Picture(NamedTuple):
    detail: Array
    phase: Array  # its spectrum, with every frequency at unit strength


class Odometer:
    """Phase correlation. Rails, dust and uneven light always match in place, so any sure match elsewhere wins."""

    def __init__(self, region: Window) -> None:
        self.region = region
        shrink = max(max(region[2:]) / SIDE, 1)
        self._size = round(region.width / shrink), round(region.height / shrink)
        self._taper = np.sqrt(cv2.createHanningWindow(self._size, cv2.CV_32F))
        self._anchor: _Picture | None = None  # is kept until the material moves, so creeping adds up

    def step(self, frame: Frame) -> Array | None:
        """The pixels moved since the last step, or None if that cannot be told."""
        before, now = self._anchor, self._picture(frame)
        self._anchor = now
        if before is None:
            return None
        correlation = np.fft.irfft2(now.phase * before.phase.conj(), now.detail.shape)
        match: Array = cv2.GaussianBlur(np.fft.fftshift(correlation).astype(np.float32), (3, 3), 0.7)
        noise = 1.5 * np.median(np.abs(match[::2, ::2]))  # a robust standard deviation
        row, column = np.array(match.shape) // 2
        in_place = np.s_[row - 2 : row + 3, column - 2 : column + 3]
        standing = float(match[in_place].max())
        peaks = np.where(match == cv2.dilate(match, np.ones((5, 5), np.uint8)), match, np.float32(0))
        peaks[in_place] = 0

        if peaks.max() > max(SURE * noise, MIN_MOVED_SHARE * standing):
            if np.count_nonzero(peaks > RIVAL_SHARE * peaks.max()) > 1:
                return None
            moved = peak_of(match, peaks) - (column, row)
            return np.asarray(moved * self.region[2:] / self._size)
        change = np.abs(cv2.blur(now.detail - before.detail, (5, 5)))
        if standing < SURE * noise or change.max() > CHANGED * np.quantile(change, 0.9):
            return None
        self._anchor = before
        return np.zeros(2)

    def _picture(self, frame: Frame) -> _Picture:
        """Fine detail only, in units that do not follow the exposure."""
        whole = frame.depth_mm(self.region) if frame.colour is None else frame.colour[self.region.slices()][..., 1]
        small = cv2.resize(whole.astype(np.float32), self._size, interpolation=cv2.INTER_AREA)
        detail = (small - cv2.blur(small, (15, 15))) / (small.mean() + 1e-3)
        spectrum = np.fft.rfft2(detail * self._taper)
        return _Picture(detail, spectrum / (np.abs(spectrum) + 1e-6))


class Stretches:
    """Picks the frames that, between them, show all of the material."""

    def __init__(self, region: Window) -> None:
        self._odometer = Odometer(region)
        self._sides = np.array(region[2:], float)
        self.travel_px = np.zeros(2)  # of the latest frame
        self.lost = False  # whether the latest step could not be measured
        self.gap = False  # whether some material lies between the latest frame and the one picked before
        self._picked_px = np.zeros(2)  # the travel at the last pick
        self._pace_px = np.zeros(2)  # a frame

    @property
    def unseen(self) -> float:
        """The share of the latest frame that the last one picked did not show."""
        return self._share(self.travel_px - self._picked_px)

    @property
    def frames_each(self) -> float:
        """From one pick to the next, at the latest speed."""
        return (1 - OVERLAP) / self._share(self._pace_px) if self._pace_px.any() else math.inf

    def picks(self, frame: Frame, frames: int = 1) -> bool:
        """True when one more step would leave too little overlap, and whenever the travel is unknown."""
        step = self._odometer.step(frame)
        self.lost = step is None
        if step is not None:
            if frames > 1:  # a match is known only to within whole views
                step = step + self._sides * np.rint((self._pace_px * frames - step) / self._sides)
            self._pace_px = step / frames
        self.travel_px = self.travel_px + self._pace_px * frames
        self.gap = self.unseen > 1
        # Until it has been seen to move, what matches in place may be only the table beside a plain sheet.
        unproven = self.lost or not self.travel_px.any()
        unseen_in_next = self._share(self.travel_px + self._pace_px - self._picked_px)
        picked = unproven or unseen_in_next >= 1 - OVERLAP
        if picked:
            self._picked_px = self.travel_px
        return picked

    def forget(self) -> None:
        """Frames were missed, so the next cannot be matched with the last."""
        self._odometer = Odometer(self._odometer.region)
        self._picked_px = self.travel_px

    def _share(self, moved_px: Array) -> float:
        """Material that runs at a slant also leaves by the sides, so both directions count."""
        return float(np.sum(np.abs(moved_px) / self._sides))


def peak_of(match: Array, peaks: Array) -> Array:
    """The column and row of the highest of these peaks of `match`, to a fraction of a pixel."""
    row, column = np.unravel_index(peaks.argmax(), match.shape)
    around = np.pad(match, 1, mode="edge")[row : row + 3, column : column + 3]
    lines = np.array([around[1], around[:, 1]])
    bend = np.minimum(lines[:, 0] - 2 * lines[:, 1] + lines[:, 2], -1e-12)
    return np.asarray((column, row) + (lines[:, 0] - lines[:, 2]) / (2 * bend))
