"""The `cpu` runtime: OpenVINO. Only the export needs torch."""

import atexit
import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Array
from ..method_table import traits_of
from . import bfloat16, eight_bit, linear
from .cache import read_engine
from .engine import Arrays, Engine, Graph, Runtime, example_inputs
from .exit_guard import ExitGuard
from .golden import GoldenError, check_golden
from .hardware import has_avx2, has_bfloat16, vector_flags
from .openvino_setup import core, openvino, settings

if TYPE_CHECKING:
    from ..recipe import CheckSpec

Modules = tuple[str, ...]  # by their names in torch

TOLERANCE = 0.02
BUILD_TOLERANCE = 0.019  # stricter, as another number of threads adds in another order

_exit_guard = ExitGuard()
atexit.register(_exit_guard.close)


def build(spec: "CheckSpec", batch: int) -> bytes:
    """The quickest form of the graph that keeps the golden scores."""
    model = export(spec, batch)
    for candidate in _in_lower_precision(model, spec, batch):
        compiled = _compile(candidate)
        with suppress(GoldenError):
            check_golden(Engine("cpu", {batch: _graph_of(compiled)}), spec, BUILD_TOLERANCE)
            return _saved(compiled)
    return engine_of(model)


def engine_of(model: openvino.Model) -> bytes:
    """Compiled for this processor, which halves the time that a load takes."""
    return _saved(_compile(model))


def _in_lower_precision(model: openvino.Model, spec: "CheckSpec", batch: int) -> Iterator[openvino.Model]:
    """Copies of the model that this processor runs faster than FP32, quickest first."""
    traits = traits_of(spec.method)
    kinds = traits.eight_bit_layers if has_avx2() else ()
    layer_inputs = _golden_layer_inputs(model, kinds, spec, batch)

    def converted(in_8_bits: Modules, in_bfloat16: Modules) -> openvino.Model:
        copy = model.clone()
        bfloat16.centre_keys(copy, layer_inputs)
        eight_bit.convert(copy, in_8_bits, layer_inputs)
        bfloat16.convert(copy, in_bfloat16)
        return copy

    if traits.bfloat16_modules and has_bfloat16():
        for count in range(len(kinds), 0, -1):
            yield converted(kinds[:count], traits.bfloat16_modules + kinds[count:])
    for count in range(len(kinds), 0, -1):
        yield converted(kinds[:count], ())


def _golden_layer_inputs(model: openvino.Model, kinds: Modules, spec: "CheckSpec", batch: int) -> dict[str, Array]:
    """What each layer of these kinds is given, over all the golden crops."""
    names = [layer.get_friendly_name() for layer in linear.linear_layers(model, kinds)]
    if not names:
        return {}
    graph = _graph_of(_compile(linear.returning_layer_inputs(model, kinds)))

    def by_part(inputs: Arrays, explain: bool) -> Arrays:
        # An engine expects one row for each part, but an encoder has one for each modality.
        return tuple(output[np.newaxis] for output in graph(inputs, explain))

    return dict(zip(names, Engine("cpu", {batch: by_part}).run(spec.golden_inputs), strict=True))


def export(spec: "CheckSpec", batch: int) -> openvino.Model:
    """Through ONNX, by tracing: torch's newer exporter takes five times as long, and the shapes are fixed anyway."""
    import torch

    from ..methods.graphs import graph_of

    inputs = tuple(map(torch.from_numpy, example_inputs(spec, batch)))
    file = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        names = [f"input{place}" for place in range(len(inputs))]  # an input that goes unused is dropped
        torch.onnx.export(graph_of(spec), inputs, file, input_names=names, dynamo=False, opset_version=20)  # type: ignore[arg-type]
    return core().read_model(file.getvalue())


def _compile(model: openvino.Model) -> openvino.CompiledModel:
    return core().compile_model(model, "CPU", settings())


def _saved(compiled: openvino.CompiledModel) -> bytes:
    return bytes(compiled.export_model().getvalue())


def load(spec: "CheckSpec", batch: int, built: bytes | Path) -> Graph:
    traits = traits_of(spec.method)
    with _exit_guard.held():
        options = settings(max_threads=1) if traits.is_watch else settings()
        return _graph_of(core().import_model(read_engine(built), "CPU", options), traits.verdict_outputs)


def _graph_of(compiled: openvino.CompiledModel, verdict_outputs: int | None = None) -> Graph:
    request, lock = compiled.create_infer_request(), threading.Lock()
    places = [int(given.any_name.removeprefix("input")) for given in compiled.inputs]
    buffers = [tensor.data for tensor in request.input_tensors]  # filling them is quicker than passing arrays
    outputs = [tensor.data for tensor in request.output_tensors]  # the shapes are fixed, so these never move

    def graph(inputs: Arrays, explain: bool) -> Arrays:
        with _exit_guard.held(), lock:  # the page explains a part on a thread of its own
            for buffer, place in zip(buffers, places, strict=True):
                np.copyto(buffer, inputs[place].reshape(buffer.shape), casting="no")
            request.infer(share_outputs=True)
            return tuple(output.copy() for output in outputs[: None if explain else verdict_outputs])

    return graph


def versions() -> str:
    return f"{openvino.get_version()} on {' '.join(vector_flags())}"


# One part keeps every core busy, and a part that runs alone scores the same whatever lies beside it.
RUNTIME = Runtime("cpu", batches=(1,), tolerance=TOLERANCE, versions=versions, build=build, load=load)
