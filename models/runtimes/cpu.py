"""The `cpu` runtime: ONNX Runtime. Only the export needs torch."""

import io
import os
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from ..method_table import traits_of
from .engine import Arrays, Engine, Graph, Runtime, example_inputs
from .golden import check_golden
from .hardware import multiplies_bytes

if TYPE_CHECKING:
    from ..recipe import CheckSpec

# Unless told before it loads, ONNX Runtime reports to its makers over the network.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

MAX_THREADS = 8
TOLERANCE = 0.02


def build(spec: "CheckSpec", batch: int) -> bytes:
    """Where the processor gains from 8 bits, with as many kinds of layer in them as keep the golden scores."""
    from . import eight_bit

    model = export(spec, batch)
    kinds = traits_of(spec.method).eight_bit_layers if multiplies_bytes() else ()
    while kinds and (tapped := eight_bit.with_taps(model, kinds)):
        taps = Engine("cpu", {batch: _tapping(load(spec, batch, tapped))}).run(spec.golden_inputs)
        quick = eight_bit.quantised(model, kinds, list(taps))
        with suppress(ValueError):
            check_golden(Engine("cpu", {batch: load(spec, batch, quick)}), spec, 0.75 * TOLERANCE)
            return optimised(quick)
        kinds = kinds[:-1]
    return optimised(model)


def optimised(model: bytes) -> bytes:
    """Folded and fused now, since a load holds the GIL, and so holds up the verdicts of the recipe that serves."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED  # for any processor
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    with suppress(Exception), tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        options.optimized_model_filepath = file.name
        onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        return file.read()
    return model  # a full disk must not stop a station from starting, and any other fault shows when it loads


def _tapping(graph: Graph) -> Graph:
    return lambda inputs: tuple(output[np.newaxis] for output in graph(inputs))


def export(spec: "CheckSpec", batch: int) -> bytes:
    """By tracing: torch's newer exporter takes five times as long, and the shapes are fixed anyway."""
    import torch

    from ..methods.graphs import graph_of

    inputs, file = tuple(map(torch.from_numpy, example_inputs(spec, batch))), io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        names = [f"input{place}" for place in range(len(inputs))]  # an input that goes unused is dropped
        torch.onnx.export(graph_of(spec), inputs, file, input_names=names, dynamo=False, opset_version=20)  # type: ignore[arg-type]
    return file.getvalue()


def load(spec: "CheckSpec", batch: int, model: bytes | Path) -> Graph:
    # ONNX Runtime by itself counts the machine's cores, whatever a container or CPUAffinity= allows.
    threads = 1 if traits_of(spec.method).is_watch else min(cv2.getNumberOfCPUs(), MAX_THREADS)
    # With no core to spare, Linux leaves two of our threads on one while a fit at idle priority has the other.
    cores = sorted(allowed) if len(allowed := os.sched_getaffinity(0)) == threads > 1 else []
    session = onnxruntime.InferenceSession(model, _options(threads, cores[1:]), providers=["CPUExecutionProvider"])
    session.disable_fallback()
    session._model_bytes = None  # a second copy of the weights, kept only for that fallback
    places = {given.name: int(given.name.removeprefix("input")) for given in session.get_inputs()}

    def graph(inputs: Arrays) -> Arrays:
        with _held_to(cores[:1]):
            return tuple(session.run(None, {name: inputs[place] for name, place in places.items()}))

    return graph


@contextmanager
def _held_to(cores: list[int]) -> Iterator[None]:
    """This thread alone, and never to a core that has been taken from it since the load."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, allowed.intersection(cores) or allowed)
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def _options(threads: int, workers_cores: list[int]) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    if workers_cores:
        counted_from_one = ";".join(str(core + 1) for core in workers_cores)
        options.add_session_config_entry("session.intra_op_thread_affinities", counted_from_one)
    # Workers spin between the steps of one run, and sleep as soon as it ends.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.log_severity_level = 4  # failures are raised; it need not print them too
    return options


def versions() -> str:
    return f"{onnxruntime.__version__}, {8 if multiplies_bytes() else 32} bits"


# One part keeps every core busy, and a part that runs alone scores the same whatever lies beside it.
RUNTIME = Runtime("cpu", batches=(1,), tolerance=TOLERANCE, versions=versions, build=build, load=load)
