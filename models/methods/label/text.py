"""A label as a vector. It needs no language model: the recipe holds the meanings of the labels that it knows."""

import re
import unicodedata
import zlib
from collections.abc import Sequence

import numpy as np

from ...arrays import Array

SPELLING = 256  # bins, into which runs of letters are hashed
# Half of a vector says which of the known labels it is, so any other label has a cosine of 0.5 with them at most.
SAME = 0.75


def key_of(label: str) -> str:
    """What two labels share if they are the same. Only a space between two letters or digits counts: M8 10, M81 0."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", label).casefold())
    shown = "".join(sign for sign in folded if sign.isspace() or unicodedata.category(sign) not in ("Cc", "Cf"))
    return re.sub(r"(?<!\w) | (?!\w)", "", " ".join(shown.split()))


class Vocabulary:
    """The labels that were calibrated. `meanings` is (labels, width): word vectors, with zeros where there are none."""

    def __init__(self, labels: Sequence[str], meanings: Array) -> None:
        keys = [key_of(label) for label in labels]
        likeness = [_unit(np.append(_spelling(key), _unit(own))) for key, own in zip(keys, meanings, strict=True)]
        self.vectors: Array = (np.hstack([likeness, np.eye(len(keys))]) / np.sqrt(2)).astype(np.float32)
        self._known: dict[str, Array] = dict(zip(keys, self.vectors, strict=True))

    def vector(self, label: str) -> Array:
        """Its spelling, its meaning and which label it is. Of an unknown one there is only the spelling."""
        if (key := key_of(label)) in self._known:
            return self._known[key]
        return np.pad(_spelling(key) / np.sqrt(2), (0, self.vectors.shape[1] - SPELLING)).astype(np.float32)


def _spelling(key: str) -> Array:
    marked = f"<{key}>"
    runs = (marked[start : start + 3].encode(errors="replace") for start in range(len(marked) - 1))
    return _unit(np.bincount([zlib.crc32(run) % SPELLING for run in runs], minlength=SPELLING))


def _unit(vector: Array) -> Array:
    return np.asarray(vector / (np.linalg.norm(vector) or 1))
