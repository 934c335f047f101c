"""Making more of few good parts, by showing each again as it might have lain."""

import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.geometry.crop import Crop, Cutter
from depthgate.models.geometry.pose import centred, rigid, sample

ENOUGH = 150  # crops
MAX_COPIES = 7
VIDEO_SHARE = 0.3  # of the copies are compressed, so that the artefacts of a video or a JPEG are no defect


def turned_copies(cutter: Cutter, crops: Sequence[Crop]) -> Iterator[Crop]:
    """Whole rounds of copies, each in the order of `crops`. A part with no pose is turned freely, others nudged."""
    rng, middle = np.random.default_rng(0), centred(*cutter.size)
    freely = cutter.template is not None and not cutter.template.turns
    for _ in range(min(math.ceil(ENOUGH / len(crops)) - 1, MAX_COPIES)):
        for crop in crops:
            angle = rng.uniform(-np.pi, np.pi) if freely else rng.normal(0, 0.004)
            move = np.linalg.inv(middle) @ rigid(angle, *rng.normal(0, 0.5, 2)) @ middle
            colour, shape = (
                None if one is None else sample(one, move, cutter.size) for one in (crop.colour, crop.shape)
            )
            if colour is not None:
                colour = cv2.transform(colour, np.diag(rng.normal(1, 0.02) * rng.normal(1, 0.015, 3)))
                colour = _as_video(colour, rng) if rng.random() < VIDEO_SHARE else colour
            yield cutter.framed(Crop(colour, shape, crop.to_frame @ move))


def _as_video(colour: Array, rng: np.random.Generator) -> Array:
    """With colour at half the resolution and the blocks of a lossy codec, at a random offset."""
    top, left = rng.integers(16, size=2).tolist()
    padded = cv2.copyMakeBorder(colour[..., ::-1], top, 0, left, 0, cv2.BORDER_REPLICATE)
    _, coded = cv2.imencode(".jpg", padded, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 95))])
    return np.ascontiguousarray(np.asarray(cv2.imdecode(coded, cv2.IMREAD_COLOR))[top:, left:, ::-1])
