"""Each label's mean good part, and how far a crop lies from it, place by place.

The graph tells apart the labels that were taught. A variant that was not differs in ways to which it has learned to be
blind, so every part is also compared with its own label's good parts.
"""

from dataclasses import dataclass, fields
from functools import cached_property

import cv2
import numpy as np

from ...arrays import Array
from ...geometry.crop import Crop
from ...geometry.pose import SIDE, Template, centred, sample

FINER = 2  # pixels of a picture along one of the thumbnail on which its pose is found
PICTURE_SIDE = FINER * SIDE
STRETCH = 0.015  # by which a part seems to change in size across the view
GAIN_RANGE = (0.9, 1.1)  # of each colour, from lot to lot and as the light flickers
DARK = 0.1  # added before colours are divided, so that a black part's hue is not all noise
ON_PART = 0.1  # from the belt's colour or height, in the picture's units
COARSE_PX = 2.5  # the sigma that parts detail, such as a rib, from the level around it, where most depth noise lies
POOL_PX = 7  # across the window in which deviations add up: a missing feature is faint, but it is not a point
FEATURES = 8


@dataclass(frozen=True, eq=False)
class Reference:
    mean: Array  # (PICTURE_SIDE, PICTURE_SIDE, 4): colour and height, each about 0 to 1
    spread: Array  # (PICTURE_SIDE, PICTURE_SIDE, FEATURES): how much the features of good parts vary
    limits: Array  # (FEATURES,) on `deviations`

    def excess(self, picture: Array) -> Array:
        """(PICTURE_SIDE, PICTURE_SIDE) in the mean's pose: over 1 where the picture is unlike the good parts."""
        deviations = self.deviations(features_of(aligned(picture, self._template), self.mean))
        return np.asarray(np.max(cv2.split(deviations / self.limits), axis=0))

    def deviations(self, features: Array) -> Array:
        """Their root mean square around each pixel, in standard deviations."""
        pooled = cv2.blur(np.square((features - self._features) / self.spread), (POOL_PX, POOL_PX))
        return np.asarray(np.sqrt(np.maximum(pooled, 0)))

    @cached_property
    def _features(self) -> Array:
        return features_of(self.mean, self.mean)

    @cached_property
    def _template(self) -> Template:
        return template_of(self.mean)


def picture_of(crop: Crop, top_mm: float) -> Array:
    """(PICTURE_SIDE, PICTURE_SIDE, 4): the square around a crop."""
    height, width = _size_of(crop)
    channels = np.zeros((height, width, 4), np.float32)
    if crop.colour is not None:
        channels[..., :3] = crop.colour / np.float32(255)
    if crop.shape is not None:
        channels[..., 3] = crop.shape[..., 0] / top_mm
    scale = cell_px(crop)
    to_crop = np.linalg.inv(centred(width, height)) @ centred(PICTURE_SIDE, PICTURE_SIDE, scale)
    return sample(cv2.GaussianBlur(channels, (0, 0), scale / 2), to_crop, (PICTURE_SIDE, PICTURE_SIDE))


def cell_px(crop: Crop) -> float:
    """The crop's pixels along one of its picture's."""
    return max(_size_of(crop)) / PICTURE_SIDE


def template_of(picture: Array) -> Template:
    thumbnail = _thumbnail(picture)
    near_part = cv2.dilate(_on_part(thumbnail).astype(np.float32), np.ones((5, 5), np.uint8))
    return Template(thumbnail, near_part[..., None], turns=True, stretch=STRETCH)


def aligned(picture: Array, template: Template) -> Array:
    """A crop has the pose of all labels together, which may be the wrong way round for one of them."""
    to_middle = centred(PICTURE_SIDE, PICTURE_SIDE, 1 / FINER)
    pose = template.pose_of(_thumbnail(picture))
    return sample(picture, np.linalg.inv(to_middle) @ pose @ to_middle, (PICTURE_SIDE, PICTURE_SIDE))


def features_of(picture: Array, usual: Array) -> Array:
    """The level and the detail of lightness, two hues and height. Shading turns with a part, but spares the hues."""
    red, green, blue, height = cv2.split(cv2.transform(picture, np.diag([*_gain(picture, usual), 1])))
    lightness = (red + green + blue) / 3
    channels = cv2.merge([lightness, (red - green) / (lightness + DARK), (blue - green) / (lightness + DARK), height])
    level = cv2.GaussianBlur(channels, (0, 0), COARSE_PX)
    return cv2.merge([level, channels - level])


def as_tables(references: list[Reference]) -> dict[str, Array]:
    """In half precision, which is far finer than parts are alike."""
    return {
        f"reference_{field.name}": np.array([getattr(reference, field.name) for reference in references], np.float16)
        for field in fields(Reference)
    }


def from_tables(tables: dict[str, Array]) -> list[Reference]:
    """One for each label; none for a check of small pictures, or one of format 1."""
    columns = (tables.get(f"reference_{field.name}", np.zeros(0)).astype(np.float32) for field in fields(Reference))
    return [Reference(*row) for row in zip(*columns, strict=True)]


def _gain(picture: Array, usual: Array) -> Array:
    """What brings each colour of the part to the usual one's, so far as light or a lot may explain the difference."""
    picture, usual = picture[::4, ::4], usual[::4, ::4]
    on_part = _on_part(usual)
    if not on_part.any():
        return np.ones(3)
    ratios = (usual[on_part][:, :3] + DARK / 10) / (picture[on_part][:, :3] + DARK / 10)
    return np.asarray(np.clip(np.median(ratios, axis=0), *GAIN_RANGE))


def _on_part(picture: Array) -> Array:
    """The pixels (bool) that are unlike the corner, which shows belt."""
    return np.asarray(np.abs(picture - picture[0, 0]).max(2) > ON_PART)


def _thumbnail(picture: Array) -> Array:
    return cv2.resize(picture, (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def _size_of(crop: Crop) -> tuple[int, ...]:
    return np.asarray(crop.shape if crop.colour is None else crop.colour).shape[:2]
