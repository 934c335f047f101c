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
RELIT_SHARE = 0.6  # of the copies of a part with a pose are lit from another side
VIDEO_SHARE = 0.3  # of the copies are compressed, so that the artefacts of a video or a JPEG are no defect


def turned_copies(cutter: Cutter, crops: Sequence[Crop]) -> Iterator[Crop]:
    """Whole rounds of copies, each in the order of `crops`. A part with no pose is turned freely, others nudged."""
    rng, middle = np.random.default_rng(0), centred(*cutter.size)
    freely = cutter.template is not None and not cutter.template.turns
    rounds = min(math.ceil(ENOUGH / len(crops)) - 1, MAX_COPIES)
    for _ in range(max(rounds, 1) if cutter.taught_degrees else rounds):
        for crop in crops:
            if cutter.template and cutter.template.turns and rng.random() < RELIT_SHARE:
                crop = _relit(crop, rng.uniform(-np.pi, np.pi))
            angle = rng.uniform(-np.pi, np.pi) if freely else rng.normal(0, 0.004)
            stretch = np.diag([*rng.normal(1, 0.003, 2), 1])
            move = np.linalg.inv(middle) @ rigid(angle, *rng.normal(0, 0.5, 2)) @ stretch @ middle
            colour = None if crop.colour is None else _exposed_again(sample(crop.colour, move, cutter.size), rng)
            shape = None if crop.shape is None else sample(crop.shape, move, cutter.size)
            yield cutter.framed(Crop(colour, shape, crop.to_frame @ move))


def _exposed_again(colour: Array, rng: np.random.Generator) -> Array:
    colour = cv2.transform(colour, np.diag(rng.normal(1, 0.02) * rng.normal(1, 0.015, 3)))
    return _as_video(colour, rng) if rng.random() < VIDEO_SHARE else colour


def _relit(crop: Crop, angle: float) -> Crop:
    """As if the part had lain turned by `angle` under the same lamp. Its own slopes show where that lamp is."""
    if crop.colour is None or crop.shape is None:
        return crop
    down, across = np.gradient(crop.shape[..., 0] / float(crop.shape[..., 0].std() + 1e-3))
    slopes = np.dstack([across, down])
    steepness = np.hypot(across, down)
    slopes /= np.hypot(steepness, np.quantile(steepness, 0.8) + 1e-6)[..., None]  # shading levels off on steep sides
    light = np.log(crop.colour.mean(2, dtype=np.float32) + 10)
    lamp = np.linalg.lstsq(slopes.reshape(-1, 2), (light - cv2.GaussianBlur(light, (0, 0), 6)).ravel(), rcond=None)[0]
    gain = np.exp(slopes @ (rigid(-angle)[:2, :2] @ lamp - lamp))
    colour = np.clip(crop.colour * gain[..., None], 0, 255).astype(np.uint8)
    return Crop(colour, crop.shape, crop.to_frame @ rigid(angle))


def _as_video(colour: Array, rng: np.random.Generator) -> Array:
    """With colour at half the resolution and the blocks of a lossy codec, at a random offset."""
    top, left = rng.integers(16, size=2).tolist()
    padded = cv2.copyMakeBorder(colour[..., ::-1], top, 0, left, 0, cv2.BORDER_REPLICATE)
    _, coded = cv2.imencode(".jpg", padded, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 95))])
    return np.ascontiguousarray(np.asarray(cv2.imdecode(coded, cv2.IMREAD_COLOR))[top:, left:, ::-1])
