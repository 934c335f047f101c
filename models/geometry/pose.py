"""Bringing a part to the one pose that its template has."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ..arrays import Array, Stored

SIDE = 48  # of a thumbnail
ANGLES = 120
BACKWARDS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


def rigid(angle: float, x: float = 0.0, y: float = 0.0) -> Array:
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, -sin, x], [sin, cos, y], [0, 0, 1]])


def centred(width: int, height: int, scale: float = 1.0) -> Array:
    """From the pixels of a picture to units of `scale` around its middle."""
    return np.asarray(np.diag([scale, scale, 1]) @ rigid(0, (1 - width) / 2, (1 - height) / 2))


def sample(image: Array, to_image: Array, size: tuple[int, int]) -> Array:
    """The picture whose pixels `to_image` (3, 3) carries into `image`."""
    return cv2.warpAffine(image, to_image[:2], size, flags=BACKWARDS, borderMode=cv2.BORDER_REPLICATE)


TO_MIDDLE = centred(SIDE, SIDE)
FROM_MIDDLE = np.linalg.inv(TO_MIDDLE)


def posed(thumbnail: Array, pose: Array) -> Array:
    return sample(thumbnail, FROM_MIDDLE @ pose @ TO_MIDDLE, (SIDE, SIDE))


def rings(thumbnail: Array) -> Array:
    """The spectrum around each ring, weighted by the ring's length."""
    middle = (SIDE - 1) / 2
    polar = cv2.warpPolar(thumbnail, (SIDE // 3, ANGLES), (middle, middle), middle - 1, cv2.INTER_LINEAR)
    weights = np.sqrt(np.arange(SIDE // 3, dtype=np.float32))[:, None]
    return np.fft.rfft((polar * weights).reshape(ANGLES, -1), axis=0)


@dataclass(frozen=True, eq=False)
class Template:
    """The mean good part, as a thumbnail."""

    picture: Stored  # (SIDE, SIDE, 4) float32: colour and height
    weight: Stored  # (SIDE, SIDE, 1) float32: 0 away from the part and where it is ignored
    turns: bool  # False for a part with no pose to find, such as a round biscuit
    stretch: float = 0.0  # by how much a part may seem longer or shorter, as a tall one does under a tilted camera

    def pose_of(self, thumbnail: Array) -> Array:
        """The move (3, 3) from the template to this thumbnail, in its pixels around the middle."""
        fits = [self._refine(thumbnail, rigid(angle)) for angle in self._likely_angles(thumbnail)]
        return min(fits, key=lambda fit: fit[0])[1]

    def slip_of(self, thumbnail: Array, pose: Array) -> Array:
        """How far the thumbnail's colour lies from its height, in its own pixels."""
        apart = np.clip(posed(thumbnail, pose) - self.picture, -0.3, 0.3)
        return np.asarray(pose[:2, :2] @ (self._slip_solver @ apart.ravel()))

    def _likely_angles(self, thumbnail: Array) -> list[float]:
        """A nearly symmetric part matches at several angles, and only a close fit tells them apart."""
        if not self.turns:
            return [0.0]
        match = np.fft.irfft((rings(thumbnail) * self._rings).sum(1), ANGLES)
        high = match >= match.max() - 0.3 * np.ptp(match)
        peaks = np.flatnonzero(high & (match >= np.roll(match, 1)) & (match >= np.roll(match, -1)))
        return [2 * np.pi * peak / ANGLES for peak in peaks[np.argsort(-match[peaks])][:4]] or [0.0]

    def _refine(self, thumbnail: Array, pose: Array) -> tuple[float, Array]:
        """Inverse-compositional Gauss-Newton steps. Large differences are clipped, so that a defect pulls little."""
        for _ in range(5):
            apart = np.clip(posed(thumbnail, pose) - self.picture, -0.2, 0.2)
            angle, x, y, *strain = self._solver @ apart.ravel()
            pose = pose @ rigid(-angle, -x, -y)
            if strain:
                left, scales, right = np.linalg.svd(pose[:2, :2] @ (np.eye(2) - np.take(strain, [[0, 2], [2, 1]])))
                pose[:2, :2] = left * np.clip(scales, 1 - self.stretch, 1 + self.stretch) @ right
            if np.abs([angle, *strain]).sum() * SIDE / 2 + abs(x) + abs(y) < 0.03:
                break
        return float(np.vdot(apart * self.weight, apart)), pose

    @cached_property
    def _rings(self) -> Array:
        return rings(self.picture).conj()

    @cached_property
    def _slip_solver(self) -> Array:
        """One Gauss-Newton step for the shift of the height, less one for that of the colour."""
        slopes = np.array(np.gradient(self.picture, axis=(1, 0)))
        height, colour = (_least_squares(slopes, self.weight * own) for own in ((0, 0, 0, 1), (1, 1, 1, 0)))
        return np.asarray(height - colour)

    @cached_property
    def _solver(self) -> Array:
        down, across = np.gradient(self.picture, axis=(0, 1))
        y, x = np.mgrid[:SIDE, :SIDE][..., None] - (SIDE - 1) / 2
        strains = [x * across, y * down, y * across + x * down] if self.stretch else []
        return _least_squares(np.array([(x * down - y * across) * self.turns, across, down, *strains]), self.weight)


def _least_squares(slopes: Array, weight: Array) -> Array:
    """The matrix that turns a difference of pictures into a step along each of `slopes`."""
    count = len(slopes)
    weighted = (slopes * weight).reshape(count, -1)
    return np.linalg.solve(weighted @ slopes.reshape(count, -1).T + 1e-2 * np.eye(count), weighted).astype(np.float32)
