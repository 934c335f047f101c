"""One table of every method and size on rendered parts: accuracy, time from frame to verdict, and memory.

    python benchmarks/methods.py [--work FOLDER] [--only crossmodal bank]

Accuracy is the mean over the families. Time and memory are of the first family, from `depthgate bench` in a process of
its own. cfm has random weights, which take the time and memory of real ones, so it has no accuracy. prn sees no real
defects. `--work` keeps the sets, recipes and accuracy, so that another run measures only time and memory; delete a
row's folder there to make it anew. Seeds 0 to 2 were used to develop the methods, so report another.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from depthgate.agent.simulator import DEFECTS, FAMILIES, write_set
from depthgate.calibration.datasets import read_cases, read_samples
from depthgate.calibration.evaluate import evaluate
from depthgate.calibration.options import SIZES, Options
from depthgate.models.inspector import Inspector
from depthgate.models.runtimes import prime_cache

DEPTHGATE = [sys.executable, "-c", "from depthgate.agent.cli.main import main; main()"]
FEATURES = ("raw", "hog", "sift", "fpfh", "inet-depth", "inet", "inet+fpfh")
ROWS = {
    **{f"crossmodal {size}": Options(size=size) for size in SIZES},
    **{f"bank {features}": Options(method="bank", features=features) for features in FEATURES},
    "prn": Options(method="prn"),
    **{f"cfm {size}": Options(method="cfm", size=size) for size in SIZES},
}
FIGURES = {"image_auroc": "Image AUROC", "aupro_30": "AUPRO 30%", "aupro_1": "AUPRO 1%"}
BY_FAMILY, COSTS = "Image AUROC by family", ("Frame to verdict, ms", "Peak MB")


def arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--work", type=Path, help="a folder to keep everything but the timings in")
    parser.add_argument("--only", nargs="+", choices=sorted({*ROWS, *(row.method for row in ROWS.values())}))
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--train", type=int, default=40, help="good parts to calibrate on")
    parser.add_argument("--good", type=int, default=30, help="good parts to test")
    parser.add_argument("--defects", type=int, default=5, help="defective parts of each kind")
    parser.add_argument("--frames", type=int, default=30, help="to time; a fifth as many for cfm, and 0 for none")
    return parser.parse_args()


def rendered(family, work, asked):
    data = work / "sets" / family
    if not data.exists():
        draft = data.with_suffix(".draft")
        write_set(family, draft, asked.seed, asked.train, 0, asked.good, asked.defects)
        draft.rename(data)
    return data


def recipe_in(folder, data, options):
    path = folder / "parts.recipe"
    if not path.exists():
        from random_cfm import random_cfm_recipe  # these load torch, which a run for the timings does without

        from depthgate.calibration.calibrate import calibrate

        if options.method == "cfm":
            recipe = random_cfm_recipe(data, options.size, path)
        else:
            recipe = calibrate(read_samples(data), options).recipe.write(path)
        prime_cache(recipe, folder / "engines")
    return path


def accuracy(folder, data, options, keep):
    path = folder.with_suffix(".json")
    if not path.exists():
        inspector = Inspector.open(recipe_in(folder, data, options), "cpu", folder / "engines")
        path.write_text(json.dumps(evaluate(inspector, read_cases(data)).to_dict()))
        if not keep:
            shutil.rmtree(folder)
    return json.loads(path.read_text())


def timing(recipe, data, frames):
    engines = recipe.parent / "engines"
    Inspector.open(recipe, "cpu", engines)  # an engine built by the timed process would count as its memory
    command = [*DEPTHGATE, "bench", recipe, data / "test/good", "--json", "--runtime", "cpu", "--frames", str(frames)]
    figures = json.loads(subprocess.check_output(command, env=os.environ | {"DEPTHGATE_CACHE": str(engines)}))
    return [f"{figures['p50_ms']:,.1f}", f"{figures['peak_rss_mb']:,.0f}"]


def row(name, work, asked):
    """The cells by their titles."""
    options, home, first = ROWS[name], work / name.replace(" ", "-"), asked.families[0]
    sets = {family: rendered(family, work, asked) for family in asked.families}
    cells = {"Method": f"`{options.method}`", "Size or features": name.partition(" ")[2]}
    frames = -(-asked.frames // 5) if options.method == "cfm" else asked.frames
    if options.method != "cfm":
        runs = [accuracy(home / family, data, options, keep=family == first) for family, data in sets.items()]
        cells |= {title: f"{statistics.mean(run[figure] for run in runs):.3f}" for figure, title in FIGURES.items()}
        cells[BY_FAMILY] = ", ".join(f"{run['image_auroc']:.2f}" for run in runs)
    recipe = recipe_in(home / first, sets[first], options)
    return cells | (dict(zip(COSTS, timing(recipe, sets[first], frames), strict=True)) if frames else {})


def main():
    asked = arguments()
    print(f"Rendered {', '.join(asked.families)}, seed {asked.seed}. Of each, {asked.train} good parts", end=" ")
    print(f"calibrate, and {asked.good} good and {asked.defects * len(DEFECTS)} bad ones test.\n")
    titles = ["Method", "Size or features", *FIGURES.values(), *[BY_FAMILY] * (len(asked.families) > 1), *COSTS]
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    with tempfile.TemporaryDirectory() as scratch:
        work = (asked.work or Path(scratch)) / f"seed{asked.seed}-{asked.train}-{asked.good}-{asked.defects}"
        for name, options in ROWS.items():
            if not asked.only or {name, options.method} & set(asked.only):
                cells = row(name, work, asked)
                print(f"| {' | '.join(cells.get(title, '-') for title in titles)} |", flush=True)


if __name__ == "__main__":
    main()
