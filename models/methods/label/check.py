"""Part against label, either side of its graph: a crop and its label to inputs, and two layers to one score."""

from dataclasses import dataclass

import cv2
import numpy as np

from ...arrays import Array
from ...geometry.crop import Crop
from ...recipe import CheckSpec
from ...verdict import Reason
from ..check import Reading
from .text import SAME, Vocabulary

MARGIN = 0.4  # the paper's gamma: the cosine under which training pushes a part and another's label
MAX_SCORE = 100.0  # of a part under a known label


@dataclass(frozen=True)
class Settings:
    labels: tuple[str, ...]
    encoder: str
    side: int  # of the square that the encoder sees
    colour: bool
    depth: bool
    top_mm: float
    noise: float  # of height, in units of `top_mm`
    text_width: int
    width: int = 0  # of the features
    axes: int = 0  # that are kept of them
    prototypes: int = 0  # for each label
    nearest: bool = True  # whether a part goes through the nearest-neighbour layer


@dataclass(frozen=True, eq=False)
class Scales:
    """What unseen parts under their own labels showed."""

    usual: Array  # (labels,) distance from a part to the nearest of its label
    limit: float  # the distance, in units of `usual`, past which a part is unknown
    mismatch: float  # that few parts exceed; a part at the limit counts as much

    @classmethod
    def of(cls, tables: dict[str, Array]) -> "Scales":
        return cls(tables["usual"], *tables["limits"].tolist())

    def tables(self) -> dict[str, Array]:
        return {"usual": self.usual, "limits": np.array([self.limit, self.mismatch])}

    def strangeness(self, distances: Array) -> Array:
        """(..., labels) -> (...): 0 for a usual part of the nearest label, and 1 at the limit."""
        return np.asarray((distances.min(-1) / self.usual[distances.argmin(-1)] - 1) / (self.limit - 1))

    def score(self, cosine: Array, distances: Array) -> Array:
        """Flat at 1 for parts that clearly match, so that the threshold falls between them and the mix-ups, at 5."""
        worse = np.maximum(np.maximum(mismatch_of(cosine), self.mismatch * self.strangeness(distances)), 0)
        return np.asarray(np.minimum(1 + 4 * np.minimum(worse**6, worse), MAX_SCORE))


def mismatch_of(cosine: Array) -> Array:
    """0 where part and label coincide, and 1 at the margin."""
    return np.asarray((1 - cosine.astype(float)) / (1 - MARGIN))


@dataclass(frozen=True, eq=False)
class LabelCheck:
    settings: Settings
    vocabulary: Vocabulary
    scales: Scales
    threshold: float

    def prepare(self, crop: Crop) -> tuple[Array, ...]:
        return self.vocabulary.vector(crop.label or ""), *pictures_of(crop, self.settings)

    def finish(self, outputs: tuple[Array, ...]) -> Reading:
        """Each view is judged alone first. Only a known part under a known label is a matter for the two branches."""
        cosine, looks, distances, spelt = outputs
        score, strangeness = float(self.scales.score(cosine[0], distances)), self.scales.strangeness(distances)
        labels, nearest = self.settings.labels, int(spelt.argmax())
        like = labels[int(looks.argmax())]
        if not spelt[nearest] > SAME:
            score += max(MAX_SCORE, self.threshold)  # over any threshold, even one that was set by hand
            unknown = "no such label was calibrated" + f" (the nearest is {labels[nearest]})" * int(spelt.max() > 0.2)
            objection = Reason.UNKNOWN_LABEL, f"{unknown}; the part looks like {like}"
            if strangeness > 1:
                objection = Reason.UNKNOWN_PART_AND_LABEL, f"{unknown}, and the part is like none that was"
        elif strangeness > 1 or self.scales.mismatch * strangeness > mismatch_of(cosine[0]):
            objection = Reason.UNKNOWN_PART, "the part is like none that was calibrated"
        elif like == labels[nearest]:
            objection = Reason.UNKNOWN_PART, "the part is not clearly of this label, nor of any other"
        else:
            objection = Reason.WRONG_LABEL, f"the part looks like {like}"
        cell = np.full((1, 1), score, np.float32)
        return Reading(cell, 1, cell, cell, objection=objection)


def pictures_of(crop: Crop, settings: Settings) -> list[Array]:
    """Colour (side, side, 3) from 0 to 1, then height (1, side/2, side/2) in parts' heights, or the one there is."""
    pictures = []
    if crop.colour is not None:
        pictures.append(np.multiply(_square(crop.colour, settings.side), 1 / 255, dtype=np.float32))
    if crop.shape is not None:
        pictures.append(np.clip(_square(crop.shape, settings.side // 2)[None, ..., 0] / settings.top_mm, -8, 8))
    return pictures


def _square(picture: Array, side: int) -> Array:
    how = cv2.INTER_AREA if max(picture.shape[:2]) > side else cv2.INTER_CUBIC
    return cv2.resize(picture, (side, side), interpolation=how)


def check_of(spec: CheckSpec) -> LabelCheck:
    settings = Settings(**spec.settings)
    vocabulary = Vocabulary(settings.labels, spec.tables["meanings"])
    return LabelCheck(settings, vocabulary, Scales.of(spec.tables), spec.threshold)
