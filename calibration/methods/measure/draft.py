"""One measurement while it is being set up."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.methods.measure.specimen import Specimen

from .plan import Entry
from .usual import UsualPart

MIN_POINTS = 4  # of the usual part, for there to be anything to measure
TOP_QUANTILE = 0.995  # of a picture is its highest level, clear of the odd point


@dataclass(frozen=True, eq=False)
class Draft:
    """One measurement, while its tool fills in `tables` and `settings`. Its regions are among the tables."""

    entry: Entry
    usual: UsualPart
    specimens: Sequence[Specimen]
    tables: dict[str, Array]
    settings: dict[str, Any] = field(default_factory=dict)

    def on_part(self, name: str = "region") -> Array:
        """(H, W) bool: the material in its region or its reference, or all of it if it has none."""
        material = self.usual.material
        return material & self.usual.within(self.tables[name]) if name in self.tables else material


def enough(area: Array, problem: str) -> Array:
    if np.count_nonzero(area) < MIN_POINTS:
        raise InputError(problem)
    return area
