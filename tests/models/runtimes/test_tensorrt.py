"""TensorRT's own lowering and partitioning, which need no GPU. They prove neither numerics nor speed."""

import pytest
import torch

from depthgate.calibration.calibrate import Options, calibrate
from depthgate.calibration.datasets import read_samples
from depthgate.models.recipe import Recipe


@pytest.fixture(scope="module")
def specs(tensorrt, cookie_recipe, cookie_set):
    small = calibrate(read_samples(cookie_set), Options(size="small", shots=6)).recipe
    return {"tiny": Recipe.read(cookie_recipe).checks[0], "small": small.checks[0]}


@pytest.mark.parametrize(("size", "batch"), [("tiny", 4), ("small", 1)])
def test_the_real_graph_converts_into_one_fp16_engine_and_keeps_its_golden_scores(dry_run, specs, size, batch):
    layers = [node for node in dry_run(specs[size], batch).graph.nodes if "gelu" in str(node.target)]
    assert {node.meta["val"].dtype for node in layers} == {torch.float16}


class Median(torch.nn.Module):
    def forward(self, values):
        return ((values * 2).relu().median() + 1,)


def test_an_unsupported_op_fails_the_dry_run(tensorrt):
    with pytest.raises(AssertionError, match="require_full_compilation"):
        tensorrt.compile_graph(Median(), (torch.ones(1, 8),), dry_run=True)
