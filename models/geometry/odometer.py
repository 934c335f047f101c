"""How far continuous material has travelled, from its own texture."""

import math

import cv2
import numpy as np

from ..arrays import Array
from ..camera.lens import Window
from ..frame import Frame

SIDE = 256  # of the picture that is matched, at most
SURE = 7.0  # standard deviations that a match must stand out by
CHANGED = 8.0  # times the usual difference between two pictures of standing material
OVERLAP = 0.2  # of the region, between one inspected frame and the next


class Odometer:
    """Phase correlation. Rails, dust and uneven light always match in place, so any sure match elsewhere wins."""

    def __init__(self, region: Window) -> None:
        self.region, self._shrink = region, max(max(region[2:]) / SIDE, 1)
        self._size = round(region.width / self._shrink), round(region.height / self._shrink)
        self._taper = np.sqrt(cv2.createHanningWindow(self._size, cv2.CV_32F))
        self._anchor: tuple[Array, Array] | None = None  # is kept until the material moves, so creeping adds up

    def step(self, frame: Frame) -> Array | None:
        """The pixels moved since the last step, or None if that cannot be told."""
        picture = self._picture(frame)
        spectrum = np.fft.rfft2(picture * self._taper)
        before, self._anchor = self._anchor, (picture, spectrum / (np.abs(spectrum) + 1e-6))
        if before is None:
            return None
        match: Array = np.fft.fftshift(np.fft.irfft2(self._anchor[1] * before[1].conj(), picture.shape)).astype(
            np.float32
        )
        match = cv2.GaussianBlur(match, (3, 3), 0.7)
        (row, column), spread = np.array(match.shape) // 2, 1.5 * np.median(np.abs(match[::2, ::2]))
        in_place = np.s_[row - 2 : row + 3, column - 2 : column + 3]
        standing, peaks = float(match[in_place].max()), match * (match == cv2.dilate(match, np.ones((5, 5), np.uint8)))
        peaks[in_place] = 0
        if peaks.max() > max(SURE * spread, standing / 8):
            if np.count_nonzero(peaks > 0.7 * peaks.max()) > 1:  # a repeating pattern fits several steps
                return None
            return np.asarray((peak_of(match, peaks) - (column, row)) * self.region[2:] / self._size)
        apart = np.abs(cv2.blur(picture - before[0], (5, 5)))
        if standing < SURE * spread or apart.max() > CHANGED * np.quantile(apart, 0.9):
            return None
        self._anchor = before
        return np.zeros(2)

    def _picture(self, frame: Frame) -> Array:
        """Fine detail only, in units that do not follow the exposure."""
        whole = frame.depth_mm(self.region) if frame.colour is None else frame.colour[self.region.slices()][..., 1]
        small = cv2.resize(whole.astype(np.float32), self._size, interpolation=cv2.INTER_AREA)
        return np.asarray((small - cv2.blur(small, (15, 15))) / (small.mean() + 1e-3))


class Stretches:
    """Picks the frames that, between them, show all of the material."""

    def __init__(self, region: Window) -> None:
        self._odometer, self._sides = Odometer(region), np.array(region[2:], float)
        self.travel_px = np.zeros(2)  # of the latest frame
        self.lost = False  # whether the latest step could not be measured
        self.gap = False  # whether some material lies between the latest frame and the one picked before
        self._picked_px, self._pace_px = np.zeros(2), np.zeros(2)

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
        picked = unproven or self._share(self.travel_px + self._pace_px - self._picked_px) >= 1 - OVERLAP
        if picked:
            self._picked_px = self.travel_px
        return picked

    def forget(self) -> None:
        """Frames were missed, so the next cannot be matched with the last."""
        self._odometer, self._picked_px = Odometer(self._odometer.region), self.travel_px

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
