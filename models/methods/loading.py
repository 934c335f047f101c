"""Opening a recipe's check without its graph, and so without torch."""

from importlib import import_module

from ..errors import InputError
from ..method_table import METHODS
from ..recipe import CheckSpec
from .check import Check


def open_check(spec: CheckSpec) -> Check:
    if spec.method not in METHODS:
        raise InputError(f"the recipe's method {spec.method!r} needs a newer depthgate")
    check: Check = import_module(f".{spec.method}.check", __package__).check_of(spec)
    return check
