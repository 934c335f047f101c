"""Faulty engines for the CPU runtime."""

import numpy as np

from depthgate.models.runtimes import cpu
from depthgate.models.runtimes.openvino_setup import openvino, ops


def constant_engine(spec, sound):
    """One that loads and runs, and answers every part as the sound engine does the first golden one."""
    inputs = tuple(array[:1] for array in spec.golden_inputs)
    turn = ops.parameter(inputs[0].shape, inputs[0].dtype)
    turn.output(0).set_names({"input0"})
    nothing = ops.reduce_sum(turn, [0, 1]) * ops.constant(np.float32(0))
    return cpu.engine_of(openvino.Model([nothing + ops.constant(output) for output in sound.run(inputs, True)], [turn]))
