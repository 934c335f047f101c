"""Extended defects: a real one, changed in colour and pose, and blended into a good part."""

import cv2
import numpy as np
from numpy.random import Generator

from depthgate.models.arrays import Array
from depthgate.models.geometry.crop import Cutter
from depthgate.models.geometry.pose import BACKWARDS, centred, rigid

from .real import CutOut, Marked
from .textures import between, recoloured

PLACES = 24  # that are tried
POINTS = 160  # of the defect and of its surroundings, by which a place is judged


def extend(rng: Generator, part: Marked, inside: Array, cut_out: CutOut, cutter: Cutter) -> None:
    """It mostly goes where the part looks like what surrounded it, so that a chipped rim lands on a rim."""
    piece = cut_out.piece
    if piece.colour is not None and rng.random() < 0.5:
        piece = Marked(recoloured(rng, np.ascontiguousarray(piece.colour)), piece.shape, piece.mask)
    to_crop = np.linalg.inv(centred(*cutter.size, cutter.pixel)) @ cut_out.to_part
    around = cv2.dilate(piece.mask, np.ones((5, 5))) == 0
    # A defect that fills its crop has no surroundings.
    defect, ring = _points(rng, piece.mask > 0.5), _points(rng, around if around.any() else piece.mask > 0)
    room = _points(rng, inside)
    poses = np.array([_pose(rng, to_crop, defect.mean(1), room[:, at], cutter.size) for at in range(PLACES)])
    wanted, found = _at(_looks(piece, cutter), ring), _at(_looks(part, cutter), poses @ ring)
    level = (found - wanted).mean(1)
    misfit = np.abs(found - wanted - level[:, None]).mean((1, 2)) + np.abs(level).mean(1) / 2
    misfit *= rng.random(PLACES) ** 4 if rng.random() < 0.1 else 1
    off_part = 1 - _at(np.pad(inside, 1), rigid(0, 1, 1) @ poses @ defect).mean(1)
    best = int(np.argmin(misfit + 1000 * np.maximum(off_part - 0.2, 0)))
    _blend(rng, part, inside, piece, np.linalg.inv(poses[best]), level[best] * around.any(), cutter)


def _pose(rng: Generator, to_crop: Array, centre: Array, elsewhere: Array, size: tuple[int, int]) -> Array:
    """From the piece to the crop: flipped and turned with the whole part, and then on its own."""
    middle = centred(*size)
    flips = np.diag([*rng.choice((-1, 1), 2), 1])
    turn = rigid(rng.uniform(-np.pi, np.pi) if rng.random() < 0.4 else 0)
    pose = np.linalg.inv(middle) @ turn @ flips @ middle @ to_crop
    place = (pose @ centre)[:2]
    strain = np.eye(3)
    strain[:2, :2] = between(rng, 0.65, 1.25) * (np.eye(2) + rng.normal(0, 0.08, (2, 2)))
    target = elsewhere[:2] if rng.random() < 0.4 else place + rng.normal(0, 2, 2)
    return np.asarray(rigid(rng.normal(0, 0.12), *target) @ strain @ rigid(0, *-place) @ pose)


def _blend(
    rng: Generator, part: Marked, inside: Array, piece: Marked, to_piece: Array, level: Array, cutter: Cutter
) -> None:
    """`level` lifts the piece's surroundings to the part's, so that no seam gives the defect away."""
    moved = piece.warped(to_piece, part.size)
    mask = cv2.warpAffine(piece.mask, to_piece[:2], part.size, flags=BACKWARDS) * inside
    opacity = cv2.GaussianBlur(cv2.dilate(mask, np.ones((3, 3))), (7, 7), 1.2) * inside * rng.uniform(0.65, 1)
    if part.colour is not None and moved.colour is not None:
        fill = cv2.add(moved.colour, (*level[:3].tolist(), 0))
        part.colour[:] = cv2.blendLinear(fill, part.colour, opacity, 1 - opacity)
    if part.shape is not None and moved.shape is not None:
        fill = moved.shape + np.array([level[-1] * cutter.top_mm / 255, 0], np.float32)
        part.shape[:] += (fill - part.shape) * opacity[..., None]
    np.maximum(part.mask, mask, out=part.mask)


def _looks(part: Marked, cutter: Cutter) -> Array:
    """(H, W, channels): smoothed colour, and height in like units."""
    layers: list[Array] = [] if part.colour is None else [part.colour.astype(np.float32)]
    layers += [] if part.shape is None else [part.shape[..., :1] * (255 / cutter.top_mm)]
    return np.atleast_3d(cv2.blur(np.dstack(layers), (5, 5)))


def _points(rng: Generator, where: Array) -> Array:
    """(3, POINTS): x, y and 1."""
    y, x = np.divmod(rng.choice(np.flatnonzero(where), POINTS), where.shape[1])
    return np.array([x, y, np.ones(POINTS)])


def _at(picture: Array, points: Array) -> Array:
    x, y = (np.clip(np.rint(points[..., axis, :]), 0, picture.shape[1 - axis] - 1).astype(int) for axis in (0, 1))
    return np.asarray(picture[y, x])
