"""Accuracy of the default detector on rendered parts.

    python benchmarks/accuracy.py [--seed 7] [--families cookie housing blister]

Each family has 130 good parts to calibrate on, and 300 good ones and 50 defects of each kind to test on. Seeds 0 to 2
were used to develop the detector, so report another.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from depthgate.agent.simulator import DEFECTS, FAMILIES, sample
from depthgate.calibration.calibrate import Options, calibrate
from depthgate.calibration.datasets import Case
from depthgate.calibration.evaluate import evaluate
from depthgate.calibration.samples import Samples
from depthgate.models.inspector import Inspector
from depthgate.models.runtimes import prime_cache

RUNS = {
    "Small": Options(),
    "Tiny": Options(size="tiny"),
    "Small, 3 bad parts hidden": Options(),
    "Small, depth in whole mm": Options(),
    "Small, 50 parts": Options(shots=50),
    "Small, 10 parts": Options(shots=10),
    "Small, 5 parts": Options(shots=5),
}
COLUMNS = ("image_auroc", "pixel_auroc", "aupro_30", "aupro_1", "false_reject_rate", "escape_rate", "left_out", "fit_s")


def measure(samples, options, cases):
    began_s = time.monotonic()
    calibration = calibrate(samples, options)
    fit_s = time.monotonic() - began_s
    with tempfile.TemporaryDirectory() as folder:
        recipe = calibration.recipe.write(Path(folder) / "benchmark.recipe")
        prime_cache(recipe, Path(folder))
        figures = evaluate(Inspector(recipe, "cpu", Path(folder)), cases).to_dict()
    return figures | {"fit_s": fit_s, "left_out": len(calibration.left_out)}


def in_whole_mm(frame):
    return replace(frame, depth=np.round(frame.depth * frame.depth_unit_mm).astype(np.uint16), depth_unit_mm=1.0)


def row(name, runs):
    means = [np.mean([run[column] for run in runs]) for column in COLUMNS]
    kinds = {kind: np.mean([run["by_kind"][kind]["image_auroc"] for run in runs]) for kind in runs[0]["by_kind"]}
    worst = min(kinds, key=kinds.get)
    cells = " | ".join(f"{mean:.4g}" for mean in means)
    print(f"| {name} | {cells} | {worst} {kinds[worst]:.4f} |", flush=True)


def family_runs(family, arguments):
    def rendered(folder, count):
        return [sample(family, folder, index, arguments.seed) for index in range(count)]

    good = [frame for frame, _ in rendered("train/good", 100) + rendered("validation/good", 30)]
    empty = [frame for frame, _ in rendered("empty", 5)]
    cases = [Case(frame) for frame, _ in rendered("test/good", arguments.good)]
    for kind in DEFECTS:
        cases += [Case(frame, kind, mask > 0) for frame, mask in rendered(f"test/{kind}", arguments.defects)]
    rng = np.random.default_rng([arguments.seed, list(FAMILIES).index(family)])
    hiding = list(good)
    for place, kind in zip(rng.choice(130, 3, replace=False), rng.choice(DEFECTS, 3, replace=False), strict=True):
        hiding[place] = rendered(f"hidden/{kind}", 1)[0][0]
    for name in arguments.runs:
        samples, tests = Samples(hiding if "hidden" in name else good, empty), cases
        if "whole mm" in name:
            samples = Samples([*map(in_whole_mm, good)], [*map(in_whole_mm, empty)])
            tests = [replace(case, frame=in_whole_mm(case.frame)) for case in cases]
        figures = measure(samples, RUNS[name], tests)
        row(f"{family}: {name}", [figures])
        yield figures


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--families", nargs="*", default=list(FAMILIES), choices=list(FAMILIES))
    parser.add_argument("--runs", nargs="+", default=list(RUNS), choices=list(RUNS))
    parser.add_argument("--good", type=int, default=300)
    parser.add_argument("--defects", type=int, default=50)
    arguments = parser.parse_args()
    print(f"| run | {' | '.join(COLUMNS)} | worst kind |\n|{'---|' * (len(COLUMNS) + 2)}")
    by_family = [list(family_runs(family, arguments)) for family in arguments.families]
    for name, runs in zip(arguments.runs, zip(*by_family, strict=True), strict=False):
        row(f"mean: {name}", runs)


if __name__ == "__main__":
    main()
