"""Bringing a part to the one pose that its template has."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from ..arrays import Array, Stored

SIDE = 48  # of a thumbnail
ANGLES = 120  # that are tried around the circle
RIVAL_SHARE = 0.3  # of the range of the matches: an angle this near to the best is refined too
MAX_RIVALS = 4  # as many as a square has
MAX_STEPS = 5  # of a refinement
SETTLED_PX = 0.03  # a step that moves no pixel farther is the last
# Differences between thumbnails are clipped to these, so that a defect pulls little.
POSE_CLIP = 0.2
SLIP_CLIP = 0.3
SAME_WAY_DEGREES = 30  # within which a part sits the way that it was taught
AS_CLOSE = 1.5  # times the best misfit: a part that fits this closely a taught way is too symmetric to tell
DAMPING = 1e-2  # keeps a step finite in a direction in which the picture does not change
HEIGHT_CHANNELS, COLOUR_CHANNELS = (0, 0, 0, 1), (1, 1, 1, 0)
BACKWARDS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
RING_WEIGHTS = np.sqrt(np.arange(SIDE // 3, dtype=np.float32)).repeat(4)  # for each channel of each ring


def rigid(angle: float, x: float = 0.0, y: float = 0.0) -> Array:
    """The (3, 3) matrix of a turn in radians and then a shift."""
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, -sin, x], [sin, cos, y], [0.0, 0.0, 1.0]])


def angle_of(pose: Array) -> float:
    return math.atan2(pose[1, 0], pose[0, 0])


def degrees_apart(degrees: float, others: Sequence[float]) -> float:
    """From the nearest of the others, the short way round."""
    return min(abs((degrees - other + 180) % 360 - 180) for other in others)


def centred(width: int, height: int, scale: float = 1.0) -> Array:
    """From the pixels of a picture to units of `scale` around its middle."""
    return np.array([[scale, 0, scale * (1 - width) / 2], [0, scale, scale * (1 - height) / 2], [0, 0, 1]])


def sample(image: Array, to_image: Array, size: tuple[int, int]) -> Array:
    """The picture whose pixels `to_image` (3, 3) carries into `image`."""
    return cv2.warpAffine(image, to_image[:2], size, flags=BACKWARDS, borderMode=cv2.BORDER_REPLICATE)


TO_MIDDLE = centred(SIDE, SIDE)
FROM_MIDDLE = np.linalg.inv(TO_MIDDLE)


def posed(thumbnail: Array, pose: Array) -> Array:
    """The thumbnail, brought from this pose to the template's."""
    return sample(thumbnail, FROM_MIDDLE @ pose @ TO_MIDDLE, (SIDE, SIDE))


def rings(thumbnail: Array) -> Array:
    """The spectrum around each ring, weighted by the ring's length."""
    middle = (SIDE - 1) / 2
    polar = cv2.warpPolar(thumbnail, (SIDE // 3, ANGLES), (middle, middle), middle - 1, cv2.INTER_LINEAR)
    return np.fft.rfft(polar.reshape(ANGLES, -1) * RING_WEIGHTS, axis=0)


class _Fit(NamedTuple):
    misfit: float
    pose: Array


@dataclass(frozen=True, eq=False)
class Template:
    """The mean good part, as a thumbnail."""

    picture: Stored  # (SIDE, SIDE, 4) float32: colour and height
    weight: Stored  # (SIDE, SIDE, 1) float32: 0 away from the part and where it is ignored
    turns: bool  # False for a part with no pose to find, such as a round biscuit
    stretch: float = 0.0  # by how much a part may seem longer or shorter, as a tall one does under a tilted camera

    def pose_of(self, thumbnail: Array, ways: Sequence[float] = ()) -> Array:
        """The move (3, 3) from the template to this thumbnail, in its pixels around the middle.

        `ways` are the angles in degrees at which it should lie. It is found at another only if it fits much closer.
        """
        best = self._best_fit(thumbnail, self._likely_angles(thumbnail))
        if ways and degrees_apart(math.degrees(angle_of(best.pose)), ways) > SAME_WAY_DEGREES:
            as_taught = self._best_fit(thumbnail, [math.radians(degrees) for degrees in ways])
            if as_taught.misfit < AS_CLOSE * best.misfit:
                return as_taught.pose
        return best.pose

    def _best_fit(self, thumbnail: Array, angles: Sequence[float]) -> _Fit:
        return min((self._refine(thumbnail, rigid(angle)) for angle in angles), key=lambda fit: fit.misfit)

    def slip_of(self, thumbnail: Array, pose: Array) -> Array:
        """How far the thumbnail's colour lies from its height, in its own pixels."""
        apart = self._apart(thumbnail, pose, SLIP_CLIP)
        return np.asarray(pose[:2, :2] @ (self._slip_solver @ apart.ravel()))

    def _likely_angles(self, thumbnail: Array) -> list[float]:
        """A nearly symmetric part matches at several angles, and only a close fit tells them apart."""
        if not self.turns:
            return [0.0]
        match = np.fft.irfft((rings(thumbnail) * self._rings).sum(1), ANGLES).tolist()
        high = max(match) - RIVAL_SHARE * (max(match) - min(match))
        rivals = (angle for angle, value in enumerate(match) if value >= high)
        peaks = [angle for angle in rivals if match[angle - 1] <= match[angle] >= match[(angle + 1) % ANGLES]]
        best = sorted(peaks, key=match.__getitem__, reverse=True)[:MAX_RIVALS]
        return [2 * np.pi * peak / ANGLES for peak in best] or [0.0]

    def _apart(self, thumbnail: Array, pose: Array, limit: float) -> Array:
        """The posed thumbnail less the template, clipped to the limit."""
        apart = posed(thumbnail, pose)
        apart -= self.picture
        return apart.clip(-limit, limit, out=apart)

    def _refine(self, thumbnail: Array, pose: Array) -> _Fit:
        """Inverse-compositional Gauss-Newton steps."""
        for _ in range(MAX_STEPS):
            apart = self._apart(thumbnail, pose, POSE_CLIP)
            angle, x, y, *strain = (self._solver @ apart.ravel()).tolist()
            pose = pose @ rigid(-angle, -x, -y)
            if strain:
                pose[:2, :2] = self._strained(pose[:2, :2], *strain)
            moved_px = sum(map(abs, [angle, *strain])) * SIDE / 2 + abs(x) + abs(y)
            if moved_px < SETTLED_PX:
                break
        return _Fit(float(np.vdot(apart * self._channel_weights, apart)), pose)

    def _strained(self, linear: Array, across: float, down: float, shear: float) -> Array:
        """A pose's (2, 2) part after one step of strain, kept within `stretch`."""
        scales, left, right = cv2.SVDecomp(linear @ np.array([[1 - across, -shear], [-shear, 1 - down]]))
        kept = [min(max(scale, 1 - self.stretch), 1 + self.stretch) for scale in scales.ravel().tolist()]
        return np.asarray(left * kept @ right)

    @cached_property
    def _channel_weights(self) -> Array:
        return self.weight.repeat(self.picture.shape[2], axis=2)

    @cached_property
    def _rings(self) -> Array:
        return rings(self.picture).conj()

    @cached_property
    def _slip_solver(self) -> Array:
        """One Gauss-Newton step for the shift of the height, less one for that of the colour."""
        slopes = np.array(np.gradient(self.picture, axis=(1, 0)))
        height = _least_squares(slopes, self.weight * HEIGHT_CHANNELS)
        colour = _least_squares(slopes, self.weight * COLOUR_CHANNELS)
        return np.asarray(height - colour)

    @cached_property
    def _solver(self) -> Array:
        down, across = np.gradient(self.picture, axis=(0, 1))
        y, x = np.mgrid[:SIDE, :SIDE][..., None] - (SIDE - 1) / 2
        turn = x * down - y * across if self.turns else np.zeros(down.shape)
        strains = [x * across, y * down, y * across + x * down] if self.stretch else []
        return _least_squares(np.array([turn, across, down, *strains]), self.weight)


def _least_squares(slopes: Array, weight: Array) -> Array:
    """The matrix that turns a difference of pictures into a step along each of `slopes`."""
    count = len(slopes)
    weighted = (slopes * weight).reshape(count, -1)
    normal_matrix = weighted @ slopes.reshape(count, -1).T + DAMPING * np.eye(count)
    return np.linalg.solve(normal_matrix, weighted).astype(np.float32)
