"""The `tensorrt32` runtime: `tensorrt` in FP32, for a GPU or a recipe on which FP16 fails the golden check."""

from dataclasses import replace
from functools import partial

import torch

from . import tensorrt

RUNTIME = replace(
    tensorrt.RUNTIME, name="tensorrt32", tolerance=0.01, build=partial(tensorrt.build, dtype=torch.float32)
)
