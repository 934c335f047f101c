"""PRN beside the default detector: accuracy, training time and inspection time.

    python benchmarks/prn.py [--bottle FOLDER] [--kolektor FOLDER] [--screw FOLDER] [--rendered cookie] [--runs prn ...]

The bottle's first 4, 3 and 3 defects are moved from test/ to train/, in a temporary copy. Kolektor gives its
first ten. The screw gives ten of its test defects, evenly spaced and without masks; no run is tested on those.
A rendered family has 130 good parts and one defect of each kind to train on.
`--runs ablation` turns off each part of the method in turn, and `no-real` trains on made defects alone.
With `--epochs 1` a run is short, and only its inspection time counts.
"""

import argparse
import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from depthgate.agent.inspection.offline.bench import bench
from depthgate.agent.simulator import DEFECTS, FAMILIES, sample
from depthgate.calibration.calibrate import Options, calibrate
from depthgate.calibration.datasets import Case, read_cases, read_samples
from depthgate.calibration.evaluate import evaluate
from depthgate.calibration.methods.prn.method import DEFECT_KINDS, MODULES
from depthgate.calibration.samples import GOOD, Samples
from depthgate.calibration.view import evenly
from depthgate.models.inspector import Inspector
from depthgate.models.runtimes import prime_cache

MOVED = {"broken_large": 4, "broken_small": 3, "contamination": 3}
ABLATION = {f"without-{part}": Options(method="prn", without=(part,)) for part in (*MODULES, *DEFECT_KINDS)}
RUNS = {"default": Options(), "prn": Options(method="prn"), "no-real": Options(method="prn")} | ABLATION
FIGURES = ("image_auroc", "pixel_auroc", "pixel_ap", "aupro_30", "false_reject_rate", "escape_rate")
TIMES = ("fit_s", "fit_cpu_s", "p50_ms")


def bottle_split(source, folder):
    root = Path(shutil.copytree(source, folder / "bottle"))
    for kind, count in MOVED.items():
        for file in sorted((root / "test" / kind).iterdir())[:count]:
            (root / "train" / kind).mkdir(exist_ok=True)
            file.rename(root / "train" / kind / file.name)
    return root


def screw_split(root):
    cases = list(read_cases(root))
    bad = evenly([case for case in cases if case.kind != GOOD], 10)
    tests = [case for case in cases if not any(case is taken for taken in bad)]
    return replace(read_samples(root), bad=bad), tests


def rendered(family, seed):
    def cases(split, kind, count):
        pairs = (sample(family, f"{split}/{kind}".rstrip("/"), index, seed) for index in range(count))
        return [Case(frame, kind, mask > 0 if kind in DEFECTS else None) for frame, mask in pairs]

    good, empty = ([case.frame for case in split] for split in (cases("train", "good", 130), cases("empty", "", 5)))
    tests = cases("test", "good", 100) + [case for kind in DEFECTS for case in cases("test", kind, 15)]
    return Samples(good, empty, [case for kind in DEFECTS for case in cases("train", kind, 1)]), tests


def sets(arguments, folder):
    if arguments.bottle:
        root = bottle_split(arguments.bottle, folder)
        yield "bottle", read_samples(root), read_cases(root)
    if arguments.kolektor:
        samples = read_samples(arguments.kolektor)
        yield "kolektor", replace(samples, bad=samples.bad[:10]), read_cases(arguments.kolektor)
    if arguments.screw:
        yield "screw", *screw_split(arguments.screw)
    for family in arguments.rendered:
        yield family, *rendered(family, arguments.seed)


def measure(samples, options, cases, path):
    began_s, began_cpu_s = time.monotonic(), time.process_time()
    recipe = calibrate(samples, options).recipe.write(path)
    times = time.monotonic() - began_s, time.process_time() - began_cpu_s
    prime_cache(recipe, path.parent)
    inspector = Inspector(recipe, "cpu", path.parent)
    figures = evaluate(inspector, cases).to_dict()
    timing = bench(inspector, [case.frame for case in cases[:10]], 50)
    return [*(figures[name] for name in FIGURES), *times, timing.p50_ms]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bottle", type=Path)
    parser.add_argument("--kolektor", type=Path)
    parser.add_argument("--screw", type=Path)
    parser.add_argument("--rendered", nargs="+", default=[], choices=list(FAMILIES))
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--runs", nargs="+", default=["default", "prn"], choices=[*RUNS, "ablation"])
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--keep", type=Path, help="a folder to keep the recipes in")
    arguments = parser.parse_args()
    runs = [run for name in arguments.runs for run in (ABLATION if name == "ablation" else [name])]
    print(f"| set | run | {' | '.join(FIGURES + TIMES)} |\n|{'---|' * (len(FIGURES + TIMES) + 2)}")
    with tempfile.TemporaryDirectory() as folder:
        for name, samples, cases in sets(arguments, Path(folder)):
            for run in runs:
                options = RUNS[run] if run == "default" else replace(RUNS[run], epochs=arguments.epochs)
                given = replace(samples, bad=()) if run == "no-real" else samples
                figures = measure(given, options, cases, (arguments.keep or Path(folder)) / f"{name}-{run}.recipe")
                cells = ("" if value is None else f"{value:.4g}" for value in figures)  # no masks, no pixel figures
                print(f"| {name} | {run} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
