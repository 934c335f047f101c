"""Which rows each study has, and which fit and map each row needs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError

from ..methods.table import method_for
from ..options import SIZES, Options

STUDIED = ("crossmodal", "cfm")
STUDIES = {
    "fusion": "Joining the two errors",
    "mapping": "Crossmodal against same-modality mapping",
    "sizes": "Blocks of the encoders",
    "shots": "Good parts",
}
SHOTS = (5, 10, 50)
# From the errors of the predicted colour and shape features, before any blur.
FUSIONS: dict[str, Callable[[Array, Array], Array]] = {
    "2D": lambda colour, _: colour,
    "3D": lambda _, shape: shape,
    "sum": np.add,
    "maximum": np.maximum,
    "product": np.multiply,
}
WHOLE = "all terms"  # the default detector's own map, of which the product is one term


@dataclass(frozen=True)
class Trial:
    """One fit of the mappings."""

    size: str
    shots: int | None = None  # None is every good part
    crossed: bool = True  # or else each modality reconstructs itself


@dataclass(frozen=True)
class Row:
    name: str
    trial: Trial
    map: str  # one of FUSIONS, or WHOLE


def vet(options: Options, studies: Iterable[str]) -> None:
    method_for(options)
    if options.method not in STUDIED:
        raise InputError(f"the studies are of mappings, so --method must be {' or '.join(STUDIED)}")
    if unknown := [name for name in studies if name not in STUDIES]:
        raise InputError(f"--only {unknown[0]}: the studies are {', '.join(STUDIES)}")


def rows_of(study: str, options: Options, parts: int) -> Iterator[Row]:
    """Given this many good parts."""
    usual, whole = Trial(options.size), (WHOLE,) * (options.method == "crossmodal")
    if study == "fusion":
        yield from (Row(name, usual, name) for name in (*FUSIONS, *whole))
    elif study == "mapping":
        trials = {"same-modality": replace(usual, crossed=False), "crossmodal": usual}
        yield from _crossing(trials, ("2D", "3D", "product"))
    elif study == "sizes":
        yield from _crossing({size: Trial(size) for size in SIZES}, ("product", *whole))
    else:
        trials = {str(shots): replace(usual, shots=shots) for shots in SHOTS if shots < parts}
        yield from _crossing(trials | {"all": usual}, ("product", *whole))


def _crossing(trials: dict[str, Trial], maps: tuple[str, ...]) -> Iterator[Row]:
    return (Row(f"{name}: {one}", trial, one) for one in maps for name, trial in trials.items())
