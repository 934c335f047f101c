"""A label as a vector. It needs no language model: the recipe holds the meanings of the labels that it knows."""

import re
import unicodedata
import zlib
from collections.abc import Sequence

import numpy as np

from ...arrays import Array

SPELLING_BINS = 256  # into which runs of three letters are hashed
# Half of a vector says which of the known labels it is, so any other label has a cosine of 0.5 with them at most.
SAME_LABEL_COSINE = 0.75


def key_of(label: str) -> str:
    """A label in one spelling, for comparing. Only a space between two letters or digits counts: M8 10, M81 0."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", label).casefold())
    visible = "".join(char for char in folded if char.isspace() or unicodedata.category(char) not in ("Cc", "Cf"))
    single_spaced = " ".join(visible.split())
    return re.sub(r"(?<!\w) | (?!\w)", "", single_spaced)


class Vocabulary:
    """The labels that were calibrated. `meanings` is (labels, width): word vectors, with zeros where there are none."""

    def __init__(self, labels: Sequence[str], meanings: Array) -> None:
        keys = [key_of(label) for label in labels]
        described = [_unit(np.append(_spelling(key), _unit(row))) for key, row in zip(keys, meanings, strict=True)]
        one_hot = np.eye(len(keys))
        self.vectors: Array = (np.hstack([described, one_hot]) / np.sqrt(2)).astype(np.float32)
        self._known: dict[str, Array] = dict(zip(keys, self.vectors, strict=True))

    def vector(self, label: str) -> Array:
        """Its spelling, its meaning and which label it is. Of an unknown one there is only the spelling."""
        key = key_of(label)
        if key in self._known:
            return self._known[key]
        vector = np.zeros(self.vectors.shape[1], np.float32)
        vector[:SPELLING_BINS] = _spelling(key) / np.sqrt(2)
        return vector


def _spelling(key: str) -> Array:
    """A unit vector of the label's hashed trigrams."""
    bracketed = f"<{key}>"
    trigrams = (bracketed[start : start + 3].encode(errors="replace") for start in range(len(bracketed) - 1))
    bins = [zlib.crc32(trigram) % SPELLING_BINS for trigram in trigrams]
    return _unit(np.bincount(bins, minlength=SPELLING_BINS))


def _unit(vector: Array) -> Array:
    return np.asarray(vector / (np.linalg.norm(vector) or 1))
