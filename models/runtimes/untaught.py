"""Checks with random weights. They try a runtime where there is no recipe, and need no download."""

from dataclasses import asdict, replace
from importlib import import_module
from typing import Any

import numpy as np
import torch

from ..methods.crossmodal.check import Settings
from ..methods.graphs import graph_of
from ..methods.loading import open_check
from ..methods.pictures import CELL, TOKEN
from ..recipe import CheckSpec
from .engine import Arrays

SIZE = (224, 168)  # of a usual crop
GOLDEN_PARTS = 4


def untaught_detector(size: tuple[int, int] = SIZE) -> CheckSpec:
    """The default detector, about as large as Small, with the golden scores that torch gives it on the CPU."""
    return with_golden_scores(detector_without_scores(size))


def detector_without_scores(size: tuple[int, int] = SIZE) -> CheckSpec:
    width, height = size
    settings = Settings(
        blocks=4,
        size=size,
        colour=True,
        depth=True,
        top_mm=10.0,
        noise=0.03,
        tokens=(width // TOKEN) * (height // TOKEN),
        cells=(width // CELL) * (height // CELL),
        prototypes=1536,
        early_blocks=(2,),
        axes=96,
        rank=24,
        relief_blocks=1,
    )
    settings = replace(settings, scales=dict.fromkeys(settings.token_terms + settings.cell_terms, (0.0, 1.0)))
    random = np.random.default_rng(0)
    turn = np.tile(np.array([1, 0], np.float32), (GOLDEN_PARTS, 1))
    colour = random.integers(0, 256, (GOLDEN_PARTS, height, width, 3), np.uint8)
    shape = random.random((GOLDEN_PARTS, 2, height // 2, width // 2), np.float32)
    return random_check("crossmodal", asdict(settings), (turn, colour, shape))


def random_check(method: str, settings: dict[str, Any], inputs: Arrays) -> CheckSpec:
    """With the same weights at each call. It has no golden scores yet."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        weights = import_module(f"..methods.{method}.network", __package__).graph_for(settings).state_dict()
        for name, weight in weights.items():
            if name.endswith(".picked"):
                weight.copy_(torch.arange(len(weight)))
            elif weight.is_floating_point() and weight.ndim and not weight.any():  # what a fit would have filled in
                weight.normal_(std=weight.shape[-1] ** -0.5)
    arrays = {name: weight.numpy() for name, weight in weights.items()}
    return CheckSpec(method, 1.0, settings, arrays, inputs, golden_scores=np.zeros(0), unseen_scores=np.zeros(0))


def reference_outputs(spec: CheckSpec) -> Arrays:
    """For the golden inputs, from torch on the CPU."""
    return tuple(output.numpy() for output in graph_of(spec)(*map(torch.from_numpy, spec.golden_inputs)))


def with_golden_scores(spec: CheckSpec) -> CheckSpec:
    check = open_check(spec)
    scores = np.array([check.finish(outputs).score for outputs in zip(*reference_outputs(spec), strict=True)])
    return replace(spec, golden_scores=scores, threshold=float(scores.max()))
