"""Which rows each study has, and which fit and map each row needs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError

from ..methods.table import method_for
from ..options import SIZES, Options

ALL_TERMS = "all terms"  # the default detector's own map, of which the product is one term
# The methods that can be studied, each a module of this folder, and the maps that it has beside the paper's.
OWN_MAPS = {"crossmodal": (ALL_TERMS,), "cfm": ()}
STUDIES = {
    "fusion": "Joining the two errors",
    "mapping": "Crossmodal against same-modality mapping",
    "sizes": "Blocks of the encoders",
    "shots": "Good parts",
}
SHOTS = (5, 10, 50)  # good parts, as in the paper
# From the errors of the predicted colour and shape features, before any blur.
FUSIONS: dict[str, Callable[[Array, Array], Array]] = {
    "2D": lambda colour, _: colour,
    "3D": lambda _, shape: shape,
    "sum": np.add,
    "maximum": np.maximum,
    "product": np.multiply,
}


@dataclass(frozen=True)
class Variant:
    """One fit of the mappings."""

    size: str
    shots: int | None = None  # None is every good part
    crossed: bool = True  # or else each modality reconstructs itself


@dataclass(frozen=True)
class Row:
    name: str
    variant: Variant
    map: str  # one of FUSIONS, or ALL_TERMS


def check_studies(options: Options, studies: Iterable[str]) -> None:
    method_for(options)
    if options.method not in OWN_MAPS:
        raise InputError(f"the studies are of mappings, so --method must be {' or '.join(OWN_MAPS)}")
    for name in studies:
        if name not in STUDIES:
            raise InputError(f"--only {name}: the studies are {', '.join(STUDIES)}")


def rows_of(study: str, options: Options, parts: int) -> list[Row]:
    """The rows of a study's table, given this many good parts."""
    usual = Variant(options.size)
    own_maps = OWN_MAPS[options.method]
    if study == "fusion":
        return [Row(name, usual, name) for name in (*FUSIONS, *own_maps)]
    if study == "mapping":
        variants = {"same-modality": replace(usual, crossed=False), "crossmodal": usual}
        return _each_with_each(variants, ("2D", "3D", "product"))
    if study == "sizes":
        return _each_with_each({size: Variant(size) for size in SIZES}, ("product", *own_maps))
    variants = {str(shots): replace(usual, shots=shots) for shots in SHOTS if shots < parts}
    return _each_with_each(variants | {"all": usual}, ("product", *own_maps))


def _each_with_each(variants: dict[str, Variant], maps: tuple[str, ...]) -> list[Row]:
    return [Row(f"{name}: {map_name}", variant, map_name) for map_name in maps for name, variant in variants.items()]
