"""Each method still takes what release 0.2.0 stored of it: its settings, and the names and shapes of its arrays."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from depthgate.models.methods.graphs import graph_of
from depthgate.models.methods.loading import open_check
from depthgate.models.recipe import CheckSpec

STORED = json.loads((Path(__file__).parent / "methods-1.json").read_text())


def zeros(shapes):
    return {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}


@pytest.mark.parametrize("name", STORED)
def test_a_check_of_format_1_loads_strictly_and_takes_its_inputs(name):
    stored, no_scores = STORED[name], np.zeros(0)
    weights, tables = zeros(stored["weights"]), zeros(stored["tables"])
    spec = CheckSpec(stored["method"], 1.0, stored["settings"], weights, (), no_scores, no_scores, tables)
    open_check(spec)
    graph = graph_of(spec)
    assert graph.state_dict().keys() == weights.keys()
    outputs = graph(*(torch.zeros(1, *shape) for shape in stored["inputs"]))
    assert {len(output) for output in outputs} == {1}
