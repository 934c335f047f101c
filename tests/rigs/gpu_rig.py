"""What can be shown about the GPU runtimes without a GPU, for the tests and for benchmarks/gpu.py."""

import copy
import sys
import threading
import zipfile
from collections import Counter
from contextlib import ExitStack, contextmanager, nullcontext
from importlib import import_module
from types import SimpleNamespace
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from depthgate.models.methods.graphs import graph_of
from depthgate.models.runtimes import gpu
from depthgate.models.runtimes.engine import example_inputs


class _Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.steps = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **(kwargs or {}))
        self.steps.append((op, args, kwargs or {}, result))
        return result


def ops_on_host_tensors(module, inputs):
    """The ops of one pass that take a tensor from the host, which the capture of a CUDA graph forbids."""
    tensors = list(map(torch.from_numpy, inputs))
    with torch.no_grad(), _Recorder() as on_cpu:
        module(*tensors)
    # A Python list or number that becomes a tensor, as in `values[:, [0, 2]]`.
    found = [str(op) for op, *_ in on_cpu.steps if op is torch.ops.aten.lift_fresh.default]

    # The meta device shows what is made on the CPU or left there. It raises if a value is read back, as by `item`.
    module, tensors = copy.deepcopy(module).to("meta"), [tensor.to("meta") for tensor in tensors]
    with torch.no_grad(), _Recorder() as on_meta:
        module(*tensors)
    for op, args, kwargs, _ in on_meta.steps:
        if any(torch.is_tensor(leaf) and leaf.is_cpu and leaf.ndim for leaf in tree_leaves((args, kwargs))):
            found.append(str(op))
    return found


class SimulatedCuda:
    """Stands in for torch.cuda, with the CPU's memory. `events` lists the copies, replays and waits of each thread.

    Like a real one, its CUDA graph replays the recorded ops on the recorded tensors, and runs no Python of the model.
    It refuses a replay from the start of a capture until one ends well, as torch 2.8 does.
    """

    def __init__(self):
        self.events, self.capturing = [], threading.Event()
        self.is_capture_invalid = False  # as after a step that CUDA forbids
        self._pinned = []

    def __enter__(self):
        stream = SimpleNamespace(synchronize=lambda: self.events.append("wait"), cuda_stream=0)
        self._plain_copy, self._patches = torch.Tensor.copy_, ExitStack()
        for owner, name, stand_in in [
            (torch.cuda, "CUDAGraph", lambda: _SimulatedGraph(self)),
            (torch.cuda, "stream", nullcontext),
            (torch.cuda, "current_stream", lambda: stream),
            (torch._C, "_cuda_clearCublasWorkspaces", lambda: None),
            (torch.Tensor, "cuda", lambda tensor, device=None: tensor.clone()),
            (torch.Tensor, "pin_memory", lambda tensor: self._pin(tensor)),
            (torch.Tensor, "copy_", lambda *tensors, **options: self._copy(*tensors, **options)),
            (gpu, "_loading_stream", lambda: stream),
            (gpu, "_verdict_stream", lambda: stream),
            (gpu, "_retired", []),
        ]:
            self._patches.enter_context(mock.patch.object(owner, name, stand_in, create=True))
        return self

    def __exit__(self, *_):
        self._patches.close()

    def _pin(self, tensor):
        self._pinned.append(tensor)
        return tensor

    def _is_pinned(self, tensor):
        return any(tensor.data_ptr() == pinned.data_ptr() for pinned in self._pinned)

    def _copy(self, target, source, non_blocking=False):
        kind = "upload" if self._is_pinned(source) else "download" if self._is_pinned(target) else "pageable copy"
        self.events.append((kind if non_blocking else f"blocking {kind}", source.nbytes))
        return self._plain_copy(target, source)


class _SimulatedGraph:
    def __init__(self, cuda):
        self._cuda, self._recorder = cuda, _Recorder()

    def capture_begin(self, capture_error_mode="global"):
        assert self._cuda.is_capture_invalid or not self._cuda.capturing.is_set()
        self._cuda.is_capture_invalid = False
        self._cuda.capturing.set()
        self._recorder.__enter__()

    def capture_end(self):
        self._recorder.__exit__(None, None, None)
        if self._cuda.is_capture_invalid:
            raise RuntimeError("operation failed due to a previous error during capture")
        self._cuda.capturing.clear()

    def replay(self):
        if self._cuda.capturing.is_set():
            raise RuntimeError("Offset increment outside graph capture encountered unexpectedly.")
        self._cuda.events.append("replay")
        for op, args, kwargs, recorded in self._recorder.steps:
            if op.is_view:
                continue
            for target, value in zip(tree_leaves(recorded), tree_leaves(op(*args, **kwargs)), strict=True):
                if target.data_ptr() != value.data_ptr():
                    self._cuda._plain_copy(target, value)


@contextmanager
def tensorrt_without_gpu():
    """The `tensorrt` runtime's module, with as much of a GPU as torch-tensorrt asks about before a build."""
    with (
        mock.patch.object(torch.cuda, "get_device_capability", return_value=(8, 7)),
        mock.patch.object(torch.cuda, "current_device", return_value=0),
    ):
        yield import_module("depthgate.models.runtimes.tensorrt")


def use_torch_tensorrt_from(wheel, folder):
    """Have another release's Python sources imported, on top of TensorRT-RTX and the installed torch."""
    import tensorrt_rtx

    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder, [name for name in archive.namelist() if name.endswith(".py")])
    # Release 2.8 picks its converters by TensorRT's version. This is JetPack 6's.
    (folder / "tensorrt-10.3.0.dist-info").mkdir()
    (folder / "tensorrt-10.3.0.dist-info" / "METADATA").write_text("Name: tensorrt\nVersion: 10.3.0\n")
    sys.path.insert(0, str(folder))
    # It also uses these names of TensorRT 10, none of which changes a network.
    sys.modules["tensorrt"] = tensorrt_rtx.tensorrt = tensorrt_rtx
    tensorrt_rtx.IAlgorithmSelector = object
    tensorrt_rtx.ITensor.dtype = tensorrt_rtx.ITensor.dtype.setter(lambda tensor, dtype: None)


class _Converted(BaseException):
    """Ends a conversion before the step that needs a GPU. torch-tensorrt would catch an Exception."""


def tensorrt_network(convert, build=False):
    """What torch-tensorrt's converters make of the module that `convert()` gives them.

    With `build`, TensorRT-RTX also compiles it, which it can do on a CPU.
    """
    from torch_tensorrt.dynamo.conversion._TRTInterpreter import TRTInterpreter

    found = SimpleNamespace(engine_bytes=None)

    def describe(interpreter):
        interpreter._construct_trt_network_def()
        network, builder = interpreter.ctx.net, interpreter.builder
        products = [layer for layer in network if layer.type.name in ("MATRIX_MULTIPLY", "CONVOLUTION")]
        found.products = Counter(layer.get_output(0).dtype.name for layer in products)
        found.inputs = {tensor.name: tensor.dtype.name for tensor in map(network.get_input, range(network.num_inputs))}
        outputs = map(network.get_output, range(network.num_outputs))
        found.outputs = {tensor.name: tensor.dtype.name for tensor in outputs}
        if build:
            found.engine_bytes = builder.build_serialized_network(network, builder.create_builder_config()).nbytes
        raise _Converted

    try:
        with mock.patch.object(TRTInterpreter, "run", describe):
            convert()
    except _Converted:
        return found
    raise AssertionError("torch-tensorrt converted nothing")


def check_for_gpu(tensorrt, spec, batch=1, build=False):
    """Raises unless the graph can be captured, and becomes one FP16 network with the tensors that the loader binds."""
    inputs = example_inputs(spec, batch)
    assert not (ops := ops_on_host_tensors(graph_of(spec), inputs)), f"{ops} take tensors from the host"
    network = tensorrt_network(lambda: tensorrt.RUNTIME.build(spec, batch), build)
    assert set(network.products) == {"HALF"}, f"its products are {dict(network.products)}"
    types = {"uint8": "UINT8", "float32": "FLOAT"}
    assert network.inputs == {f"inputs_{index}": types[array.dtype.name] for index, array in enumerate(inputs)}
    assert network.outputs == {f"output{index}": "FLOAT" for index in range(len(network.outputs))}
    return network


def in_half_precision(tensorrt, spec):
    """The graph as TensorRT is given it, run by torch on the CPU."""
    module = tensorrt.InPrecision(graph_of(spec), torch.float16)
    return lambda inputs, explain: tuple(output.numpy() for output in module(*map(torch.tensor, inputs)))
