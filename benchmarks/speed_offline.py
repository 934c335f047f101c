"""Speed through Python and the command line, against the machine's limit.

python benchmarks/speed_offline.py WORK [verdicts] [outside] [limit] [commands] [scale] [evaluation]
"""

import subprocess
import time
from dataclasses import replace
from itertools import cycle, islice
from unittest import mock

import numpy as np
import torch
from speed_rig import DEPTHGATE, FAMILY, SEED, run_trials, six_in_view
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from depthgate.agent.inspection.offline.bench import bench
from depthgate.agent.simulator import write_set
from depthgate.calibration import evaluate as evaluating
from depthgate.calibration.datasets import read_cases
from depthgate.models.inspector import Inspector
from depthgate.models.methods.graphs import graph_of
from depthgate.models.recipe import Recipe
from depthgate.models.runtimes import open_engine
from depthgate.models.runtimes.engine import example_inputs
from depthgate.models.runtimes.openvino_setup import core, openvino, ops, settings


def seconds(work, times):
    """The median."""
    took_s = []
    for _ in range(times):
        began_s = time.perf_counter()
        work()
        took_s.append(time.perf_counter() - began_s)
    return float(np.median(took_s))


def command(*arguments):
    """Its seconds, and its peak megabytes. `time` starts it, as a child of ours would count our own memory."""
    began_s = time.perf_counter()
    done = subprocess.run(["time", "-f", "%M", DEPTHGATE, *map(str, arguments)], capture_output=True, check=True)
    return time.perf_counter() - began_s, int(done.stderr.split()[-1]) / 1024


def verdicts(work):
    for camera in ("640x480", "1280x720"):
        views = {"one part": work.frames(camera), "six parts": six_in_view(camera, 4)}
        for size in ("tiny", "small"):
            inspector = Inspector.open(work.recipe(camera, size), "cpu")
            for name, frames in views.items():
                timing = bench(inspector, frames, 200 if name == "one part" else 30)
                rate, outside = 1000 * timing.parts / timing.frames / timing.p50_ms, timing.outside_graph.p50_ms
                times = f"p50 {timing.p50_ms:.1f} ms, p99 {timing.p99_ms:.1f}, {outside:.1f} outside the graph"
                print(f"{camera} {size}, {name}: {times}; {rate:.0f} parts a second")


def outside(work):
    """Everything but the graph, with depth that has to be registered."""
    timing = bench(Inspector.open(work.raw_recipe("848x480", "tiny"), "cpu"), work.raw_frames("848x480"), 300)
    stages = ", ".join(f"{name} {stage.p50_ms:.2f}" for name, stage in timing.stages.items())
    print(f"848x480 tiny, with registration: {timing.outside_graph.p50_ms:.2f} ms outside the graph; {stages}")


def limit(work):
    """The machine's rate is OpenVINO's on a large product of FP32 matrices."""
    square = np.random.default_rng(SEED).random((2048, 2048), np.float32)
    left = ops.parameter(square.shape, square.dtype)
    model = openvino.Model(ops.matmul(left, square, transpose_a=False, transpose_b=False), [left])
    product = core().compile_model(model, "CPU", settings()).create_infer_request()
    machine = 2 * len(square) ** 3 / seconds(lambda: product.infer(share_outputs=True), 9)
    recipe = Recipe.read(work.recipe("640x480", "small"))
    spec = recipe.checks[0]
    inputs = example_inputs(spec, 1)
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        graph_of(spec)(*map(torch.from_numpy, inputs))
    print(f"the machine multiplies matrices at {machine / 1e9:.0f} GFLOP/s")
    for runtime in ("cpu32", "cpu"):
        engine = open_engine(recipe, 0, runtime)
        took_s = seconds(lambda engine=engine: engine.run(inputs), 200)
        share = counter.get_total_flops() / took_s / machine
        print(f"Small's graph on {runtime}: {took_s * 1000:.1f} ms, which is {share:.0%} of that")


def commands(work):
    recipe, good = work.recipe("1280x720", "small"), work.tree("1280x720") / "test/good"
    for name, arguments in {
        "--help": ["--help"],
        "recipe show": ["recipe", "show", recipe],
        "inspect, one frame of 1280x720": ["inspect", recipe, min((good / "rgb").iterdir())],
        "inspect, 30 of them": ["inspect", recipe, good],
    }.items():
        print("{}: {:.2f} s, {:.0f} MB".format(name, *np.median([command(*arguments) for _ in range(3)], axis=0)))


def scale(work):
    if not (tree := work.folder / "thousand").exists():
        write_set(FAMILY, tree, SEED, 1000, 0, 0, 0)
    for parts in (10, 100, 1000):
        took = command("calibrate", tree, "--shots", parts, "--out", work.folder / f"{parts}.recipe")
        print("calibrating Small on {} parts: {:.0f} s, {:.0f} MB".format(parts, *took))


def evaluation(work):
    """Frames come from memory, so that decoding them does not pad the run."""
    inspector, cases = Inspector.open(work.recipe("640x480", "tiny")), list(read_cases(work.tree("640x480")))
    inspect, inspecting_s = evaluating._inspect, []

    def timed(*arguments):
        began_s = time.perf_counter()
        example = inspect(*arguments)
        inspecting_s.append(time.perf_counter() - began_s)
        return example

    with mock.patch.object(evaluating, "_inspect", timed):
        whole_s = seconds(lambda: evaluating.evaluate(inspector, map(replace, islice(cycle(cases), 1000))), 1)
    print(f"evaluating 1,000 frames with Tiny: {whole_s:.1f} s, {1 - sum(inspecting_s) / whole_s:.1%} of it metrics")


if __name__ == "__main__":
    run_trials(__doc__, {trial.__name__: trial for trial in (verdicts, outside, limit, commands, scale, evaluation)})
