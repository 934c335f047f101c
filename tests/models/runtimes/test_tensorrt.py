"""torch-tensorrt's own converters, which need no GPU. They prove neither an engine's numerics nor its speed."""

import ctypes
import math
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch

from depthgate.models import runtimes
from depthgate.models.errors import InputError
from depthgate.models.recipe import Recipe
from depthgate.models.runtimes import gpu, hardware, open_engine

from gpu_rig import SimulatedCuda, tensorrt_network


@pytest.fixture(scope="module")
def recipe(cookie_recipe):
    return Recipe.read(cookie_recipe)


def test_the_default_detector_becomes_one_fp16_network_and_keeps_its_golden_scores(dry_run, recipe):
    assert dry_run(recipe.checks[0], batch=4).inputs["inputs_1"] == "UINT8"


class Median(torch.nn.Module):
    def forward(self, *inputs):
        return ((inputs[0] * 2).relu().median() + 1,)


@pytest.mark.filterwarnings("ignore:Interpretation will fail")
def test_an_unsupported_op_is_named(tensorrt):
    with pytest.raises(Exception, match="median"):
        tensorrt_network(lambda: tensorrt.convert(Median(), (torch.ones(1, 8),)))


def test_the_fp32_runtime_builds_in_fp32(tensorrt, recipe, monkeypatch):
    from depthgate.models.runtimes import tensorrt32

    monkeypatch.setattr(tensorrt, "convert", lambda module, inputs: {weight.dtype for weight in module.parameters()})
    assert tensorrt32.RUNTIME.build(recipe.checks[0], 1) == {torch.float32}


def test_the_loader_binds_each_tensor_by_its_name(tensorrt, monkeypatch):
    """The stand-ins have only the methods of TensorRT's own classes."""
    engine = mock.create_autospec(tensorrt.tensorrt.ICudaEngine, instance=True, num_io_tensors=4)
    context = mock.create_autospec(tensorrt.tensorrt.IExecutionContext, instance=True)
    runtime = mock.create_autospec(tensorrt.tensorrt.Runtime, instance=True)
    shapes, bound = dict.fromkeys(["inputs_0", "inputs_1", "output0"], (1, 2)) | {"output1": (1,)}, {}

    def bind(name, address):
        memory = (ctypes.c_float * math.prod(shapes[name])).from_address(address)
        bound[name] = torch.frombuffer(memory, dtype=torch.float32)
        return True

    def execute(stream):
        torch.sub(bound["inputs_0"], bound["inputs_1"], out=bound["output0"])
        torch.sum(bound["inputs_1"], 0, keepdim=True, out=bound["output1"])
        return True

    monkeypatch.setattr(tensorrt.tensorrt, "Runtime", lambda log: runtime)
    runtime.deserialize_cuda_engine.return_value = engine
    engine.create_execution_context.return_value = context
    engine.get_tensor_shape.side_effect = shapes.get
    context.set_tensor_address.side_effect, context.execute_async_v3.side_effect = bind, execute
    inputs = np.float32([[5, 7]]), np.float32([[1, 2]])
    with SimulatedCuda():
        outputs = tensorrt.LoadedEngine(b"engine")(*map(torch.from_numpy, inputs))
    assert [output.tolist() for output in outputs] == [[[4, 5]], [3]]

    runtime.deserialize_cuda_engine.return_value = None
    with pytest.raises(RuntimeError, match="cannot load"):
        tensorrt.LoadedEngine(b"engine")


@pytest.fixture
def gpu_with(tensorrt, recipe, monkeypatch):
    """gpu_with(tensorrt=2, tensorrt32=1): each runtime's outputs are the right ones times this. Gives the builds."""
    right, builds = open_engine(recipe, 0, "cpu").graphs[1], []
    monkeypatch.setattr(hardware, "has_gpu", lambda: True)
    monkeypatch.setattr(gpu, "versions", mock.Mock(side_effect=RuntimeError("no GPU")))
    monkeypatch.setattr(runtimes, "call_in_child", lambda build, *arguments: build(*arguments))

    def stand_in(name, factor):
        def graph(inputs, explain):
            return tuple(output * factor for output in right(inputs, explain))

        steps = {"build": lambda *_: builds.append(name) or b"engine", "load": lambda *_: graph, "versions": str}
        return replace(tensorrt.RUNTIME, name=name, batches=(1,), **steps)

    def set_up(**factors):
        for name, factor in factors.items():
            monkeypatch.setattr(f"depthgate.models.runtimes.{name}.RUNTIME", stand_in(name, factor))
        return builds

    return set_up


@pytest.mark.parametrize("asked", ["auto", "tensorrt"])
def test_fp32_is_tried_when_fp16_fails_the_golden_check_which_is_not_built_again(gpu_with, recipe, tmp_path, asked):
    builds = gpu_with(tensorrt=2, tensorrt32=1)
    assert [open_engine(recipe, 0, asked, tmp_path).runtime for _ in range(2)] == ["tensorrt32"] * 2
    assert builds == ["tensorrt", "tensorrt32"]


def test_fp16_serves_when_it_passes(gpu_with, recipe, tmp_path):
    builds = gpu_with(tensorrt=1, tensorrt32=1)
    assert (open_engine(recipe, 0, "auto", tmp_path).runtime, builds) == ("tensorrt", ["tensorrt"])


def test_a_station_that_names_tensorrt_does_not_leave_it(gpu_with, recipe, tmp_path):
    gpu_with(tensorrt=2, tensorrt32=2)
    with pytest.raises(InputError, match="tensorrt32 cannot serve it: it scores a golden part"):
        open_engine(recipe, 0, "tensorrt", tmp_path)
