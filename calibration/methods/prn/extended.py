"""Extended defects: a real one, changed in colour and pose, and blended into a good part."""

import cv2
import numpy as np
from numpy.random import Generator

from depthgate.models.arrays import Array
from depthgate.models.geometry.crop import Cutter
from depthgate.models.geometry.pose import BACKWARDS, centred, rigid

from .real import CutOut, MaskedCrop
from .textures import log_uniform, recoloured

POSES = 24  # that are tried for each defect
POINTS = 160  # of the defect and of its surroundings, by which a pose is judged

RECOLOUR_CHANCE = 0.5
TURN_CHANCE = 0.4  # of turning it about the part's centre
RELOCATE_CHANCE = 0.4  # of moving it anywhere on the part
ANY_POSE_CHANCE = 0.1  # of taking a pose nearly whatever its fit, so that defects also show in odd places
SCALE_RANGE = 0.65, 1.25
SHEAR_SIGMA, TILT_SIGMA_RAD, SHIFT_SIGMA_PX = 0.08, 0.12, 2
OPACITY_RANGE = 0.65, 1
MAX_OFF_PART = 0.2  # the share of a defect that may hang over the part's edge
OFF_PART_PENALTY = 1000  # grey levels for each share beyond that, which outweighs any misfit


def extend(rng: Generator, part: MaskedCrop, inside: Array, cut_out: CutOut, cutter: Cutter) -> None:
    """Blends the defect into `part`, within `inside` (bool).

    It mostly goes where the part looks like what surrounded it, so that a chipped rim lands on a rim.
    """
    piece = cut_out.piece
    if piece.colour is not None and rng.random() < RECOLOUR_CHANCE:
        piece = MaskedCrop(recoloured(rng, np.ascontiguousarray(piece.colour)), piece.shape, piece.mask)
    surroundings = cv2.dilate(piece.mask, np.ones((5, 5))) == 0
    has_surroundings = surroundings.any()  # a defect that fills its crop has none
    on_defect = _random_points(rng, piece.mask > 0.5)
    around_defect = _random_points(rng, surroundings if has_surroundings else piece.mask > 0)
    on_part = _random_points(rng, inside)

    to_crop = np.linalg.inv(centred(*cutter.size, cutter.pixel)) @ cut_out.to_part
    centre = on_defect.mean(1)
    poses = np.array([_random_pose(rng, to_crop, centre, on_part[:, index], cutter.size) for index in range(POSES)])
    wanted = _values_at(_appearance(piece, cutter), around_defect)
    found = _values_at(_appearance(part, cutter), poses @ around_defect)
    offsets, misfits = _compare(found, wanted)
    if rng.random() < ANY_POSE_CHANCE:
        misfits *= rng.random(POSES) ** 4
    off_part = 1 - _values_at(np.pad(inside, 1), rigid(0, 1, 1) @ poses @ on_defect).mean(1)
    best = int(np.argmin(misfits + OFF_PART_PENALTY * np.maximum(off_part - MAX_OFF_PART, 0)))

    offset = offsets[best] if has_surroundings else np.zeros_like(offsets[best])
    _blend(rng, part, inside, piece, np.linalg.inv(poses[best]), offset, cutter)


def _compare(found: Array, wanted: Array) -> tuple[Array, Array]:
    """For each pose: the mean offset by channel, and the misfit. An offset counts half, as the blend takes it out."""
    offsets = (found - wanted).mean(1)
    in_pattern = np.abs(found - wanted - offsets[:, None]).mean((1, 2))
    return offsets, in_pattern + np.abs(offsets).mean(1) / 2


def _random_pose(rng: Generator, to_crop: Array, centre: Array, elsewhere: Array, size: tuple[int, int]) -> Array:
    """From the piece to the crop: flipped and turned with the whole part, and then warped and moved on its own."""
    middle = centred(*size)
    flips = np.diag([*rng.choice((-1, 1), 2), 1])
    turn = rigid(rng.uniform(-np.pi, np.pi) if rng.random() < TURN_CHANCE else 0)
    with_part = np.linalg.inv(middle) @ turn @ flips @ middle @ to_crop
    place = (with_part @ centre)[:2]
    warp = np.eye(3)
    warp[:2, :2] = log_uniform(rng, *SCALE_RANGE) * (np.eye(2) + rng.normal(0, SHEAR_SIGMA, (2, 2)))
    target = elsewhere[:2] if rng.random() < RELOCATE_CHANCE else place + rng.normal(0, SHIFT_SIGMA_PX, 2)
    to_target = rigid(rng.normal(0, TILT_SIGMA_RAD), *target)
    return np.asarray(to_target @ warp @ rigid(0, *-place) @ with_part)


def _blend(
    rng: Generator, part: MaskedCrop, inside: Array, piece: MaskedCrop, to_piece: Array, offset: Array, cutter: Cutter
) -> None:
    """`offset` lifts the piece's surroundings to the part's, so that no seam gives the defect away."""
    moved = piece.warped(to_piece, part.size)
    mask = cv2.warpAffine(piece.mask, to_piece[:2], part.size, flags=BACKWARDS) * inside
    feathered = cv2.GaussianBlur(cv2.dilate(mask, np.ones((3, 3))), (7, 7), 1.2)
    opacity = feathered * inside * rng.uniform(*OPACITY_RANGE)
    if part.colour is not None and moved.colour is not None:
        fill = cv2.add(moved.colour, (*offset[:3].tolist(), 0))
        part.colour[:] = cv2.blendLinear(fill, part.colour, opacity, 1 - opacity)
    if part.shape is not None and moved.shape is not None:
        offset_mm = offset[-1] * cutter.top_mm / 255
        fill = moved.shape + np.array([offset_mm, 0], np.float32)
        part.shape[:] += (fill - part.shape) * opacity[..., None]
    np.maximum(part.mask, mask, out=part.mask)


def _appearance(part: MaskedCrop, cutter: Cutter) -> Array:
    """(H, W, channels): smoothed colour, and height scaled so that the part's top is 255."""
    layers: list[Array] = []
    if part.colour is not None:
        layers.append(part.colour.astype(np.float32))
    if part.shape is not None:
        layers.append(part.shape[..., :1] * (255 / cutter.top_mm))
    return np.atleast_3d(cv2.blur(np.dstack(layers), (5, 5)))


def _random_points(rng: Generator, where: Array) -> Array:
    """(3, POINTS): x, y and 1."""
    y, x = np.divmod(rng.choice(np.flatnonzero(where), POINTS), where.shape[1])
    return np.array([x, y, np.ones(POINTS)])


def _values_at(picture: Array, points: Array) -> Array:
    """At (..., 3, POINTS). A point outside the picture takes the value at its edge."""
    height, width = picture.shape[:2]
    x = np.clip(np.rint(points[..., 0, :]), 0, width - 1).astype(int)
    y = np.clip(np.rint(points[..., 1, :]), 0, height - 1).astype(int)
    return np.asarray(picture[y, x])
