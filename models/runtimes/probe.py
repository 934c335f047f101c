"""Finds out whether a GPU runtime works, in a child process: a broken driver or library can crash whoever loads it."""

from dataclasses import dataclass
from pathlib import Path

from ..recipe import Recipe
from . import engine_for
from .child import call_in_child
from .hardware import needs_gpu, runtimes_present


@dataclass(frozen=True)
class Outcome:
    chosen: str | None  # the name to put in a station file; None if no runtime works
    serving: str | None  # the same, or its FP32 twin
    golden_checked: bool  # False for the CPU, which is taken on trust
    refusals: tuple[str, ...]  # why each better runtime was passed over


def first_that_works(runtime: str, recipe: Path | None) -> Outcome:
    """Try `runtime`, or for `auto` each that is present. Without a recipe, an untaught default detector is used."""
    refusals: list[str] = []
    for name in runtimes_present() if runtime == "auto" else (runtime,):
        if not needs_gpu(name):
            return Outcome(name, name, False, tuple(refusals))
        try:
            serving = call_in_child(_open_engines, name, recipe).decode()
        except RuntimeError as error:
            refusals.append(f"{name} does not work: {error}")
        else:
            return Outcome(name, serving, True, tuple(refusals))
    return Outcome(None, None, False, tuple(refusals))


def _open_engines(runtime: str, recipe: Path | None) -> bytes:
    """The name of the runtime that serves. Raises unless its engines pass the golden check."""
    from .untaught import untaught_detector

    if recipe:
        contents = Recipe.read(recipe)
        specs = contents.checks or contents.watches  # beside checks, a watch runs on the CPU
    else:
        specs = (untaught_detector(),)
    engines = [engine_for(spec, recipe or Path("the test model"), runtime, None) for spec in specs]
    return engines[0].runtime.encode()
