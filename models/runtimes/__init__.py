"""Runs a check's graph on the CPU or a GPU. No engine serves before it has reproduced the golden scores."""

import logging
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError, first_line
from .cache import EngineCache, engine_key, graph_digest
from .child import call_in_child
from .engine import Engine, Graph, Runtime
from .golden import check_golden
from .hardware import RUNTIMES, runtimes_present, why_absent

if TYPE_CHECKING:
    from ..recipe import Recipe

__all__ = ["RUNTIMES", "Engine", "open_engine", "prime_cache", "runtimes_present"]

log = logging.getLogger(__name__)


def open_engine(recipe: "Recipe", index: int, runtime: str = "auto", cache: Path | None = None) -> Engine:
    """Of one of `recipe.graphs`. `auto` takes the best runtime that proves itself; a named one never falls back."""
    *preferred, last = runtimes_present() if runtime == "auto" else (runtime,)
    for name in preferred:
        try:
            return _open(recipe, index, name, cache, call_in_child)
        except InputError as refusal:
            log.warning("%s; trying the next runtime", refusal)
    return _open(recipe, index, last, cache, call_in_child)


def prime_cache(recipe: "Recipe", cache: Path | None = None) -> None:
    """Build the CPU engines in this process: quicker for a caller that has torch loaded and serves no line."""
    for index in range(len(recipe.graphs)):
        _open(recipe, index, "cpu", cache, lambda build, *arguments: build(*arguments))


def _open(recipe: "Recipe", index: int, name: str, folder: Path | None, call: Callable[..., bytes]) -> Engine:
    if cause := why_absent(name):
        raise InputError(f"runtime {name}: {cause}")
    try:
        runtime: Runtime = import_module(f".{name}", __name__).RUNTIME
        cache = EngineCache.at(folder)
        return Engine(name, {batch: _graph(recipe, index, runtime, batch, cache, call) for batch in runtime.batches})
    except Exception as error:  # the libraries underneath share no narrower type
        raise InputError(f"{recipe.path}: runtime {name} cannot serve it: {first_line(error)}") from error


def _graph(
    recipe: "Recipe", index: int, runtime: Runtime, batch: int, cache: EngineCache, call: Callable[..., bytes]
) -> Graph:
    """From the cache if what it holds still proves itself, else built anew."""
    spec = recipe.graphs[index]

    def proven(built: bytes | Path) -> Graph:
        graph = runtime.load(spec, batch, built)
        check_golden(Engine(runtime.name, {batch: graph}), spec, runtime.tolerance)
        return graph

    key = engine_key(graph_digest(spec), runtime.name, batch, runtime.versions())
    if runtime.build is None:
        return proven(b"")
    try:
        if cached := cache.find(key):
            return proven(cached)
    except Exception as error:
        log.warning("The cached %s engine of %s is unfit: %s", runtime.name, recipe.name, first_line(error))
    log.info("Building the %s engine of %s", runtime.name, recipe.name)
    built = call(runtime.build, spec, batch)
    graph = proven(built)
    cache.write(key, built)
    return graph
