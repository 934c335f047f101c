"""The table of methods, and what calibration and the command line look up in it."""

from pathlib import Path
from typing import TYPE_CHECKING

from depthgate.models.errors import InputError

from ..options import METHOD_OPTIONS, Options
from .bank.method import BANK
from .cfm.method import CFM
from .label.method import LABEL
from .method import Method, OwnData
from .prn.method import PRN
from .stead.method import STEAD

if TYPE_CHECKING:
    from depthgate.models.recipe import Contents

METHODS = {"crossmodal": Method(), "cfm": CFM, "bank": BANK, "prn": PRN, "label": LABEL, "stead": STEAD}


def methods_reading(option: str) -> list[str]:
    return [name for name, method in METHODS.items() if option in method.options]


def method_for(options: Options) -> Method:
    """The method that the options name. Raises InputError if they do not suit it."""
    method = METHODS[options.method]
    if options.size not in method.sizes:
        raise InputError(f"--size must be one of {', '.join(method.sizes)}")
    for option in METHOD_OPTIONS:
        if options.is_given(option) and option not in method.options:
            raise InputError(f"--{option} is for {' or '.join(methods_reading(option))}")
    if method.check_options:
        method.check_options(options)
    return method


def check_for_good_parts(options: Options) -> None:
    """Raises InputError unless the options suit their method, and that method learns from good parts alone."""
    if METHODS[options.method].own_data:
        raise InputError(f"{options.method} learns from folders of its own; use `depthgate calibrate --add-to`")
    method_for(options)


def own_data_tested_by(recipe: "Contents", data: Path) -> OwnData | None:
    """Of the recipe's method whose own test data this is. None for good and bad parts, which test the other checks."""
    for spec in (*recipe.watches, *recipe.checks):
        method = METHODS.get(spec.method)
        if method and method.own_data:
            own_data = method.own_data()
            if own_data.is_test_data(recipe, data):
                return own_data
    return None
