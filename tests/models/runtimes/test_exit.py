import subprocess
import sys

import pytest

PROGRAM = """
import threading, time, types
import numpy as np
from depthgate.models.runtimes import cpu
from depthgate.models.runtimes.openvino_setup import openvino, ops

square = np.random.default_rng(0).random((900, 900), np.float32)
given = ops.parameter(square.shape, np.float32, name="input0")
model = openvino.Model(ops.reduce_max(ops.matmul(given, square, False, False), 0), [given])
engine, spec = cpu.engine_of(model), types.SimpleNamespace(method="crossmodal")
graph = cpu.load(spec, 1, engine)

loaded = []

def run_for_ever():
    while True:
        {step}

threading.Thread(target=run_for_ever, daemon=True).start()
time.sleep(0.1)
"""


@pytest.mark.parametrize("step", ["graph((square,), False)", "loaded.append(cpu.load(spec, 1, engine))"])
def test_a_program_exits_cleanly_while_a_daemon_thread_runs_or_loads_a_graph(step):
    run = subprocess.run([sys.executable, "-c", PROGRAM.format(step=step)], capture_output=True, text=True, timeout=60)
    assert (run.returncode, run.stderr) == (0, "")
