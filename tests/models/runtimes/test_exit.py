import subprocess
import sys

PROGRAM = """
import threading, time
import numpy as np
from depthgate.models.runtimes import cpu
from depthgate.models.runtimes.openvino_setup import openvino, ops

square = np.random.default_rng(0).random((900, 900), np.float32)
given = ops.parameter(square.shape, np.float32, name="input0")
model = openvino.Model(ops.reduce_max(ops.matmul(given, square, False, False), 0), [given])
graph = cpu._graph_of(cpu._compile(model))

def run_for_ever():
    while True:
        graph((square,), False)

threading.Thread(target=run_for_ever, daemon=True).start()
time.sleep(0.1)
"""


def test_a_program_exits_cleanly_while_a_daemon_thread_runs_a_graph():
    run = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, timeout=60)
    assert (run.returncode, run.stderr) == (0, "")
