"""Checks and times each GPU runtime that is present, on every method's graph with random weights.

It runs from a bare checkout with torch and timm, and uses no network. Where depthgate is installed, it also times the
whole path from a frame to its verdict. It exits with 1 if a check fails; a missed goal is only reported.
"""

import argparse
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT / ".src"), str(ROOT / "tests" / "rigs")]
# The graphs' modules import these two for `prepare`, `finish` and the recipe file, none of which the checks call.
ABSENT = [name for name in ("cv2", "pydantic") if not find_spec(name)]
sys.modules.update({name: mock.MagicMock() for name in ABSENT})

from depthgate.models.errors import InputError, first_line  # noqa: E402
from depthgate.models.methods.graphs import graph_of  # noqa: E402
from depthgate.models.runtimes import cuda, gpu, untaught  # noqa: E402
from depthgate.models.runtimes.engine import Engine, example_inputs  # noqa: E402
from depthgate.models.runtimes.hardware import why_absent  # noqa: E402

import gpu_rig  # noqa: E402

GRAPH_GOAL_MS, VERDICT_GOAL_MS = 1, 4  # on a desktop GPU
GPU_RUNTIMES = ("tensorrt", "tensorrt32", "cuda")
DEFAULT = "crossmodal"
COLOUR_INPUT = {"bank": 0, "cfm": 0, "prn": 0, "label": 1, "stead on images": 0}


def specs():
    """By name. The other methods have the small shapes that the tests of stored recipes use."""
    found, random = {DEFAULT: untaught.detector_without_scores()}, np.random.default_rng(0)
    for name, stored in json.loads((ROOT / "tests/released/methods-1.json").read_text()).items():
        if stored["method"] == "stead" and "pydantic" in ABSENT:
            print(f"not run  {name}: its settings need pydantic")
            continue
        inputs = [random.random((2, *shape), np.float32) for shape in stored["inputs"]]
        if name in COLOUR_INPUT:
            inputs[COLOUR_INPUT[name]] = np.uint8(255 * inputs[COLOUR_INPUT[name]])
        try:
            found[name] = untaught.random_check(stored["method"], stored["settings"], tuple(inputs))
        except InputError as missing_extra:
            print(f"not run  {name}: {missing_extra}")
    return found


def holds(name, check):
    try:
        print(f"ok       {name}: {check()}", flush=True)
    except Exception as error:
        print(f"FAILED   {name}: {first_line(error)}", flush=True)
        return False
    return True


def agreement(spec, graphs, tolerance):
    """Raises unless each output is near that of torch on the CPU."""
    outputs = Engine("", graphs).run(spec.golden_inputs, explain=True)
    pairs = zip(outputs, untaught.reference_outputs(spec), strict=True)
    error = np.max([np.linalg.norm(got - right) / np.linalg.norm(right) for got, right in pairs])
    if not error <= tolerance:
        raise ValueError(f"its outputs are {error:.2%} from the CPU's, and {tolerance:.0%} is allowed")
    return f"within {error:.2%} of the CPU's FP32"


def on_simulated_cuda(spec):
    if ops := gpu_rig.ops_on_host_tensors(graph_of(spec), example_inputs(spec, 1)):
        raise ValueError(f"{ops} take tensors from the host, which a capture forbids")
    with gpu_rig.SimulatedCuda() as device:
        graph = cuda.load(spec, 1, None)
        device.events.clear()
        graph(example_inputs(spec, 1), False)
        (upload, sent), replay, (download, fetched), wait = device.events
        if (upload, replay, download, wait) != ("upload", "replay", "download", "wait"):
            raise ValueError(f"a run takes {device.events}")
        return f"{agreement(spec, {1: graph}, cuda.RUNTIME.tolerance)}; {sent:,} bytes up and {fetched:,} down"


def through_converters(tensorrt, spec):
    in_half = agreement(spec, {1: gpu_rig.in_half_precision(tensorrt, spec)}, tensorrt.RUNTIME.tolerance)
    # Only TensorRT-RTX can compile without a GPU.
    network = gpu_rig.check_for_gpu(tensorrt, spec, build=bool(find_spec("tensorrt_rtx")))
    compiled = f", compiled to {network.engine_bytes / 1e6:.0f} MB" if network.engine_bytes else ""
    return f"all {network.products['HALF']} products in FP16{compiled}; FP16 on the CPU is {in_half}"


def dry_run(checks):
    results = [holds(f"{name} on a simulated CUDA", partial(on_simulated_cuda, spec)) for name, spec in checks.items()]
    if not find_spec("torch_tensorrt"):
        print("not run  TensorRT's converters: install the packages in .ci/tensorrt.txt")
        return results
    with gpu_rig.tensorrt_without_gpu() as tensorrt:
        release = f"torch-tensorrt {tensorrt.torch_tensorrt.__version__}"
        for name, spec in checks.items():
            results.append(holds(f"{name} through {release}", partial(through_converters, tensorrt, spec)))
    return results


def on_gpu(runtime, spec, runs):
    built = runtime.build(spec, 1) if runtime.build else b""
    graph, inputs = runtime.load(spec, 1, built), example_inputs(spec, 1)
    near = agreement(spec, {1: graph}, runtime.tolerance)
    expected = graph(inputs, False)[0]

    def timed_ms():
        began_s = time.perf_counter()
        outputs = graph(inputs, False)
        took_ms = 1000 * (time.perf_counter() - began_s)
        np.testing.assert_allclose(outputs[0], expected, rtol=1e-3, atol=1e-3)
        return took_ms

    p50_ms, p99_ms = np.percentile([timed_ms() for _ in range(runs)], [50, 99])
    with ThreadPoolExecutor(1) as loader:
        loading, longest_ms = loader.submit(runtime.load, spec, 1, built), 0.0
        while not loading.done():
            longest_ms = max(longest_ms, timed_ms())
    agreement(spec, {1: loading.result()}, runtime.tolerance)
    return f"{near}; p50 {p50_ms:.2f} ms, p99 {p99_ms:.2f}; at most {longest_ms:.0f} ms while another engine loads"


def frame_to_verdict(runtime, runs):
    """One rendered housing at 640x480. Opening the inspector includes the golden check."""
    from depthgate.agent.inspection.offline.bench import bench
    from depthgate.agent.simulator import write_set
    from depthgate.calibration.datasets import read_frames
    from depthgate.calibration.options import Options
    from depthgate.calibration.progress import silent
    from depthgate.calibration.replay import sound_view
    from depthgate.models.inspector import Inspector
    from depthgate.models.recipe import Made, Recipe

    with tempfile.TemporaryDirectory() as folder:
        write_set("housing", Path(folder, "set"), train=12, validation=0, good=0, defects=0)
        frames = list(read_frames(Path(folder, "set/train/good")))
        view = sound_view(frames, (), Options(), silent).view
        spec = untaught.untaught_detector(view.cutter.size)
        inspector = Inspector(Recipe(view, (spec,), Made("", "", {}, 0, 0, (), ())), runtime, Path(folder))
    inspector.recipe = replace(inspector.recipe, checks=(replace(spec, threshold=1e9),))  # so every part passes
    timing = bench(inspector, frames, runs)
    graph_ms = timing.stages["graph"].p50_ms
    return f"p50 {timing.p50_ms:.2f} ms, of which {graph_ms:.2f} in the graph; p99 {timing.p99_ms:.2f}"


def real_run(checks, runs):
    print(f"{gpu.versions()}. The goals are {GRAPH_GOAL_MS} ms for {DEFAULT}'s graph, and {VERDICT_GOAL_MS} ms in all.")
    is_installed = not ABSENT and any(metadata.distributions(name="depthgate"))
    results = []
    for runtime_name in GPU_RUNTIMES:
        if cause := why_absent(runtime_name):
            print(f"not run  {runtime_name}: {cause}")
            continue
        runtime = import_module(f"depthgate.models.runtimes.{runtime_name}").RUNTIME
        for name, spec in checks.items():
            results.append(holds(f"{name} on {runtime_name}", partial(on_gpu, runtime, spec, runs)))
        if is_installed:
            results.append(holds(f"frame to verdict on {runtime_name}", partial(frame_to_verdict, runtime_name, runs)))
        else:
            print(f"not run  frame to verdict on {runtime_name}: depthgate is not installed")
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", help="only these; all unless given")
    parser.add_argument("--dry-run", action="store_true", help="only the checks that need no GPU")
    parser.add_argument("--wheel", type=Path, help="with --dry-run: use this wheel of another torch-tensorrt")
    parser.add_argument("--runs", type=int, default=1000)
    asked = parser.parse_args()
    if not asked.dry_run and (cause := why_absent("cuda")):
        parser.error(f"{cause}; --dry-run needs none")
    checks = {name: spec for name, spec in specs().items() if not asked.methods or spec.method in asked.methods}
    if not checks:
        parser.error(f"no such method: {', '.join(asked.methods)}")
    with tempfile.TemporaryDirectory() as folder:
        if asked.wheel:
            gpu_rig.use_torch_tensorrt_from(asked.wheel, Path(folder))
        results = dry_run(checks) if asked.dry_run else real_run(checks, asked.runs)
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
