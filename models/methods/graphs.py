"""The torch side of each check. Only fitting and engine builds import it."""

from importlib import import_module

import torch
from torch import nn

from ..recipe import CheckSpec


def graph_of(spec: CheckSpec) -> nn.Module:
    """The check's graph with its weights, loaded strictly."""
    network = import_module(f".{spec.method}.network", __package__)
    graph: nn.Module = network.graph_for(spec.settings)
    graph.load_state_dict({name: torch.tensor(weight) for name, weight in spec.weights.items()})
    return graph.eval().requires_grad_(False)
