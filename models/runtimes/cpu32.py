"""The `cpu32` runtime: `cpu` wholly in FP32, so that every processor gives the same scores."""

from dataclasses import replace

from ..recipe import CheckSpec
from . import cpu


def build(spec: CheckSpec, batch: int) -> bytes:
    return cpu.engine_of(cpu.export(spec, batch))


RUNTIME = replace(cpu.RUNTIME, name="cpu32", tolerance=0.01, build=build)
