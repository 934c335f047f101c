"""Part against label, without the graph: a crop and its label to inputs, and the outputs to a score and a reason."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from ...arrays import Array
from ...geometry.crop import Crop
from ...recipe import CheckSpec
from ...verdict import Reason
from ..check import Reading
from ..pictures import colour_input
from .references import Reference, cell_px, from_tables, picture_of
from .text import SAME_LABEL_COSINE, Vocabulary

MARGIN = 0.4  # the paper's gamma: the cosine under which training pushes a part and another's label
MATCH_SCORE, MARGIN_SCORE = 1, 5  # of a part that clearly matches its label, and of one at the margin
MAX_SCORE = 100.0  # of a part under a known label
FLATNESS = 6  # the power of a mismatch under 1, which keeps all clear matches at about MATCH_SCORE
MIN_SPELLING_COSINE = 0.2  # for an unknown label's detail to name the nearest known one
MAX_HEIGHT = 8  # in parts' heights; a wild depth value is clipped to this


@dataclass(frozen=True)
class Settings:
    labels: tuple[str, ...]
    encoder: str
    side: int  # pixels along the square that the encoder sees
    colour: bool
    depth: bool
    top_mm: float
    noise: float  # of height, in units of `top_mm`
    text_width: int
    width: int = 0  # of the features
    axes: int = 0  # that are kept of them
    prototypes: int = 0  # for each label
    nearest: bool = True  # whether a part goes through the nearest-neighbour layer
    transformer: bool = False  # the encoder is a ViT, read at its end; or else a convolutional one, read at two stages
    discriminant_weight: float = 0.0  # by how much each nat of the discriminant's surprise lowers a similarity


@dataclass(frozen=True, eq=False)
class Scales:
    """What unseen parts showed under their own labels. It puts mismatch and distance on one scale."""

    usual: Array  # (labels,) distance from a part to the nearest of its label
    limit: float  # the distance, in units of `usual`, past which a part is unknown
    mismatch: float  # that few good parts exceed; a part at the limit scores as if it had this mismatch

    @classmethod
    def of(cls, tables: dict[str, Array]) -> "Scales":
        return cls(tables["usual"], *tables["limits"].tolist())

    def tables(self) -> dict[str, Array]:
        return {"usual": self.usual, "limits": np.array([self.limit, self.mismatch])}

    def strangeness(self, distances: Array) -> Array:
        """(..., labels) -> (...): 0 for a usual part of the nearest label, and 1 at the limit."""
        relative = distances.min(-1) / self.usual[distances.argmin(-1)]
        return np.asarray((relative - 1) / (self.limit - 1))

    def score(self, similarity: Array, distances: Array) -> Array:
        """By the worse of the two layers. Flat for clear matches, so the threshold falls between them and mix-ups."""
        worse = np.maximum(mismatch_of(similarity), self.mismatch * self.strangeness(distances))
        worse = np.maximum(worse, 0)
        flattened = np.minimum(worse**FLATNESS, worse)
        return np.asarray(np.minimum(MATCH_SCORE + (MARGIN_SCORE - MATCH_SCORE) * flattened, MAX_SCORE))


def mismatch_of(similarity: Array) -> Array:
    """0 where part and label coincide, and 1 at the margin."""
    return np.asarray((1 - similarity.astype(float)) / (1 - MARGIN))


@dataclass(frozen=True, eq=False)
class LabelCheck:
    settings: Settings
    vocabulary: Vocabulary
    scales: Scales
    threshold: float
    references: Sequence[Reference] = ()  # by label
    reference_score: float = 0.0  # of a part at its reference's limit: the threshold that calibration set

    def prepare(self, crop: Crop) -> tuple[Array, ...]:
        return self.vocabulary.vector(crop.label or ""), *pictures_of(crop, self.settings)

    def finish(self, outputs: tuple[Array, ...]) -> Reading:
        """Part and label are each judged alone first. Only a known part under a known label can be a mix-up."""
        [similarity], similarities, distances, text_cosines = outputs
        score = float(self.scales.score(similarity, distances))
        strangeness = float(self.scales.strangeness(distances))
        looks_like = self.settings.labels[int(similarities.argmax())]
        nearest_label = self.settings.labels[int(text_cosines.argmax())]
        if text_cosines.max() > SAME_LABEL_COSINE:
            is_strange = strangeness > 1 or self.scales.mismatch * strangeness > mismatch_of(similarity)
            objection = _under_known_label(nearest_label, looks_like, bool(is_strange))
        else:
            score += max(MAX_SCORE, self.threshold)  # over any threshold, even one that was set by hand
            spelt_alike = nearest_label if text_cosines.max() > MIN_SPELLING_COSINE else None
            objection = _under_unknown_label(spelt_alike, looks_like, strangeness > 1)
        cell = np.full((1, 1), score, np.float32)
        reading = Reading(cell, 1, cell, cell, objection=objection)
        if not self.references or score > self.threshold:
            return reading
        reference = self.references[int(text_cosines.argmax())]
        return replace(reading, with_crop=partial(self._compared, reading, reference))

    def _compared(self, reading: Reading, reference: Reference, crop: Crop) -> Reading:
        """A part that the graph takes for its label must also be like that label's good parts in every place."""
        excess = reference.excess(picture_of(crop, self.settings.top_mm))
        if excess.max() <= 1:
            return reading
        scores = np.where(excess > 1, np.minimum(excess * self.reference_score, MAX_SCORE), reading.map)
        objection = Reason.UNKNOWN_PART, "the part differs in a detail from the good parts of this label"
        return Reading(scores, max(round(cell_px(crop)), 1), scores, scores, objection=objection, is_last_resort=True)


def _under_known_label(label: str, looks_like: str, is_strange: bool) -> tuple[Reason, str]:
    if is_strange:
        return Reason.UNKNOWN_PART, "the part is like none that was calibrated"
    if looks_like == label:
        return Reason.UNKNOWN_PART, "the part is not clearly of this label, nor of any other"
    return Reason.WRONG_LABEL, f"the part looks like {looks_like}"


def _under_unknown_label(spelt_alike: str | None, looks_like: str, is_strange: bool) -> tuple[Reason, str]:
    unknown = "no such label was calibrated"
    if spelt_alike:
        unknown += f" (the nearest is {spelt_alike})"
    if is_strange:
        return Reason.UNKNOWN_PART_AND_LABEL, f"{unknown}, and the part is like none that was"
    return Reason.UNKNOWN_LABEL, f"{unknown}; the part looks like {looks_like}"


def pictures_of(crop: Crop, settings: Settings) -> list[Array]:
    """Colour (side, side, 3) as bytes, then height (1, side/2, side/2) in parts' heights, or the one there is."""
    pictures = []
    if crop.colour is not None:
        pictures.append(colour_input(_square(crop.colour, settings.side)))
    if crop.shape is not None:
        height_mm = _square(crop.shape, settings.side // 2)[None, ..., 0]
        pictures.append(np.clip(height_mm / settings.top_mm, -MAX_HEIGHT, MAX_HEIGHT))
    return pictures


def _square(picture: Array, side: int) -> Array:
    interpolation = cv2.INTER_AREA if max(picture.shape[:2]) > side else cv2.INTER_CUBIC
    return cv2.resize(picture, (side, side), interpolation=interpolation)


def check_of(spec: CheckSpec) -> LabelCheck:
    settings = Settings(**spec.settings)
    vocabulary = Vocabulary(settings.labels, spec.tables["meanings"])
    [reference_score] = spec.tables.get("reference_score", np.zeros(1)).tolist()
    return LabelCheck(
        settings, vocabulary, Scales.of(spec.tables), spec.threshold, from_tables(spec.tables), reference_score
    )
