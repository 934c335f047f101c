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

from ..arrays import Array
from ..method_table import traits_of
from .engine import Arrays, Engine, Graph, Runtime, example_inputs
from .golden import GoldenError, check_golden
from .hardware import has_avx2

if TYPE_CHECKING:
    from ..recipe import CheckSpec

# Unless told before it loads, ONNX Runtime reports to its makers over the network.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

MAX_THREADS = 8
TOLERANCE = 0.02
BUILD_TOLERANCE = 0.015  # stricter, so that the engine still passes on a processor that rounds otherwise
LOG_FATAL_ONLY = 4  # failures are raised, so ONNX Runtime need not print them too


def build(spec: "CheckSpec", batch: int) -> bytes:
    """With as many kinds of layer in 8 bits as keep the golden scores, if the processor gains from that."""
    from . import eight_bit

    model = export(spec, batch)
    kinds = traits_of(spec.method).eight_bit_layers if has_avx2() else ()
    while kinds and (probe := eight_bit.returning_layer_inputs(model, kinds)):
        quantised = eight_bit.quantised(model, kinds, _golden_layer_inputs(spec, batch, probe))
        with suppress(GoldenError):
            check_golden(Engine("cpu", {batch: load(spec, batch, quantised)}), spec, BUILD_TOLERANCE)
            return optimised(quantised)
        kinds = kinds[:-1]
    return optimised(model)


def _golden_layer_inputs(spec: "CheckSpec", batch: int, probe: bytes) -> list[Array]:
    """What each of the probed layers is given, over all the golden crops."""
    graph = load(spec, batch, probe)

    def by_part(inputs: Arrays, explain: bool) -> Arrays:
        # An engine expects one row for each part, but an encoder has one for each modality.
        return tuple(output[np.newaxis] for output in graph(inputs, explain))

    return list(Engine("cpu", {batch: by_part}).run(spec.golden_inputs, explain=True))


def optimised(model: bytes) -> bytes:
    """Fold and fuse at the build. A load holds the GIL, so doing it then would delay the verdicts of a station."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED  # for any processor
    options.intra_op_num_threads = 1
    options.log_severity_level = LOG_FATAL_ONLY
    with suppress(Exception), tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        options.optimized_model_filepath = file.name
        onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        return file.read()
    return model  # a full disk must not stop a station from starting, and any other fault shows when it loads


def export(spec: "CheckSpec", batch: int) -> bytes:
    """By tracing: torch's newer exporter takes five times as long, and the shapes are fixed anyway."""
    import torch

    from ..methods.graphs import graph_of

    inputs = tuple(map(torch.from_numpy, example_inputs(spec, batch)))
    file = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        names = [f"input{place}" for place in range(len(inputs))]  # an input that goes unused is dropped
        torch.onnx.export(graph_of(spec), inputs, file, input_names=names, dynamo=False, opset_version=20)  # type: ignore[arg-type]
    return file.getvalue()


def load(spec: "CheckSpec", batch: int, model: bytes | Path) -> Graph:
    # ONNX Runtime by itself counts the machine's cores, whatever a container or CPUAffinity= allows.
    threads = 1 if traits_of(spec.method).is_watch else min(cv2.getNumberOfCPUs(), MAX_THREADS)
    # With no core to spare, each thread is pinned. Linux would put two on one core, and leave the other to a fit.
    allowed = sorted(os.sched_getaffinity(0))
    pinned = allowed if threads > 1 and threads == len(allowed) else []
    caller_cores, worker_cores = pinned[:1], pinned[1:]
    session = onnxruntime.InferenceSession(model, _options(threads, worker_cores), providers=["CPUExecutionProvider"])
    session.disable_fallback()
    session._model_bytes = None  # a second copy of the weights, kept only for that fallback
    places = {given.name: int(given.name.removeprefix("input")) for given in session.get_inputs()}
    all_outputs = [output.name for output in session.get_outputs()]
    verdict_outputs = all_outputs[: traits_of(spec.method).verdict_outputs]

    def graph(inputs: Arrays, explain: bool) -> Arrays:
        feed = {name: inputs[place] for name, place in places.items()}
        with _pinned_to(caller_cores):
            return tuple(session.run(all_outputs if explain else verdict_outputs, feed))

    return graph


@contextmanager
def _pinned_to(cores: list[int]) -> Iterator[None]:
    """Pin this thread for a while, unless it has lost those cores since the load."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, allowed.intersection(cores) or allowed)
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def _options(threads: int, worker_cores: list[int]) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    if worker_cores:
        counted_from_one = ";".join(str(core + 1) for core in worker_cores)
        options.add_session_config_entry("session.intra_op_thread_affinities", counted_from_one)
    # Workers spin between the steps of one run, and sleep as soon as it ends.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.log_severity_level = LOG_FATAL_ONLY
    return options


def versions() -> str:
    return f"{onnxruntime.__version__}, {8 if has_avx2() else 32} bits"


# One part keeps every core busy, and a part that runs alone scores the same whatever lies beside it.
RUNTIME = Runtime("cpu", batches=(1,), tolerance=TOLERANCE, versions=versions, build=build, load=load)
