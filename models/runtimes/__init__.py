"""Runs a check's graph on the CPU or a GPU. No engine serves before it has reproduced the golden scores."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError, first_line
from .cache import EngineCache, engine_key, graph_digest, read_engine
from .child import call_in_child
from .engine import Engine, Graph, Runtime, with_stored_types
from .golden import GoldenError, check_golden
from .hardware import RUNTIMES, runtimes_present, why_absent

if TYPE_CHECKING:
    from ..recipe import CheckSpec, Recipe

__all__ = ["RUNTIMES", "Engine", "engine_for", "open_engine", "prime_cache", "runtimes_present"]

log = logging.getLogger(__name__)

IN_FULL_PRECISION = {"tensorrt": "tensorrt32"}  # what is tried when a half-precision engine cannot serve


def open_engine(recipe: "Recipe", index: int, runtime: str = "auto", cache: Path | None = None) -> Engine:
    """The engine of `recipe.graphs[index]`."""
    return engine_for(recipe.graphs[index], recipe.path, runtime, cache)


def engine_for(spec: "CheckSpec", source: Path, runtime: str, cache: Path | None) -> Engine:
    """`auto` takes the best runtime that passes the golden check. A named one falls back only to its own FP32.

    `source` names the recipe in messages.
    """
    if runtime != "auto" and (cause := why_absent(runtime)):
        raise InputError(f"runtime {runtime}: {cause}")
    loader = _Loader(spec, source, EngineCache.at(cache), call_in_child)
    *preferred, last = _candidates(runtime)
    for name in preferred:
        try:
            return loader.engine(name)
        except InputError as refusal:
            log.warning("%s; trying the next runtime", refusal)
    return loader.engine(last)


def prime_cache(recipe: "Recipe", cache: Path | None = None) -> None:
    """Build the CPU engines in this process: quicker for a caller that has torch loaded and serves no line."""
    for spec in recipe.graphs:
        _Loader(spec, recipe.path, EngineCache.at(cache), _call_here).engine("cpu")


def _candidates(runtime: str) -> list[str]:
    """The runtimes to try, in order."""
    names = []
    for name in runtimes_present() if runtime == "auto" else (runtime,):
        names.append(name)
        if name in IN_FULL_PRECISION:
            names.append(IN_FULL_PRECISION[name])
    return names


def _call_here(function: Callable[..., bytes], *arguments: object) -> bytes:
    return function(*arguments)


@dataclass(frozen=True)
class _Loader:
    """Builds, loads and checks the engines of one check."""

    spec: "CheckSpec"
    source: Path
    cache: EngineCache
    call: Callable[..., bytes]  # runs a build, in a child process or in this one

    def engine(self, name: str) -> Engine:
        try:
            runtime: Runtime = import_module(f".{name}", __name__).RUNTIME
            return Engine(name, {batch: self._graph(runtime, batch) for batch in runtime.batches})
        except Exception as error:  # the libraries underneath share no narrower type
            raise InputError(f"{self.source}: runtime {name} cannot serve it: {first_line(error)}") from error

    def _graph(self, runtime: Runtime, batch: int) -> Graph:
        """From the cache if that engine passes the golden check, and otherwise built anew."""
        key = engine_key(graph_digest(self.spec), runtime.name, batch, runtime.versions())
        if runtime.build is None:
            return self._load_and_check(runtime, batch, b"")
        refusal_key = engine_key(key, "refused")
        refusal = None
        try:
            if cached := self.cache.find(key):
                return self._load_and_check(runtime, batch, cached)
            refusal = self.cache.find(refusal_key)
        except Exception as error:
            log.warning("The cached %s engine of %s is unfit: %s", runtime.name, self.source.stem, first_line(error))
        if refusal:
            raise GoldenError(f"when it was last built, {read_engine(refusal).decode()}")

        log.info("Building the %s engine of %s", runtime.name, self.source.stem)
        built = self.call(runtime.build, self.spec, batch)
        try:
            graph = self._load_and_check(runtime, batch, built)
        except GoldenError as error:
            if runtime.name in IN_FULL_PRECISION:  # or each start would spend minutes on the same failure
                self.cache.write(refusal_key, str(error).encode())
            raise
        self.cache.write(key, built)
        return graph

    def _load_and_check(self, runtime: Runtime, batch: int, built: bytes | Path) -> Graph:
        graph = with_stored_types(runtime.load(self.spec, batch, built), self.spec)
        check_golden(Engine(runtime.name, {batch: graph}), self.spec, runtime.tolerance)
        return graph
