"""Accuracy and time on photographs, with default settings, beside anomalib's models in OpenVINO.

Each SET is a tree with train/good and test/. anomalib is no dependency of depthgate, so the peers need an environment
of their own:

    python3 -m venv /tmp/beside
    /tmp/beside/bin/pip install . 'anomalib==2.7.*' openvino
    /tmp/beside/bin/python benchmarks/real_sets.py WORK SET... --peers PatchCore

depthgate is timed from the decoded frame to its verdict. WORK keeps the recipes, so that a second run only measures.
"""

import argparse
import statistics
from pathlib import Path

from depthgate.agent.inspection.offline.bench import bench
from depthgate.calibration.calibrate import Options, calibrate
from depthgate.calibration.datasets import GOOD, read_cases, read_samples
from depthgate.calibration.evaluate import evaluate
from depthgate.calibration.metrics import image_auroc
from depthgate.calibration.view import evenly
from depthgate.models.inspector import Inspector
from depthgate.models.runtimes import prime_cache

TIMED_FRAMES = 40
COLUMNS = ("image AUROC", "caught", "good stopped", "p50 ms")


def ours(root, size, work):
    path = work / f"{root.name}-{size}.recipe"
    if not path.exists():
        prime_cache(calibrate(read_samples(root), Options(size=size)).recipe.write(path), work)
    inspector, cases = Inspector.open(path, "cpu", work), read_cases(root)
    figures = evaluate(inspector, cases).to_dict()
    timing = bench(inspector, [case.frame for case in evenly(cases, TIMED_FRAMES)], TIMED_FRAMES)
    return figures["image_auroc"], 1 - figures["escape_rate"], figures["false_reject_rate"], timing.p50_ms


def peer(root, name):
    from peers import TRAINED, Deployed

    model, cases = Deployed(name, read_samples(root).good), read_cases(root)
    runs = [(case.kind, *model.run(case.frame)) for case in (cases if name in TRAINED else evenly(cases, TIMED_FRAMES))]
    good, bad = ([score for kind, score, _ in runs if (kind == GOOD) is sound] for sound in (True, False))
    return image_auroc(good, bad) if name in TRAINED else None, None, None, statistics.median(ms for *_, ms in runs)


def show(name, model, figures):
    cells = ("" if figure is None else f"{figure:.4g}" for figure in figures)
    print(f"| {name} | {model} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--sizes", nargs="*", default=["small"])
    parser.add_argument("--peers", nargs="*", default=[], choices=("PatchCore", "PaDiM", "STFPM", "EfficientAD-S"))
    arguments = parser.parse_args()
    print(f"| set | model | {' | '.join(COLUMNS)} |\n|{'---|' * (len(COLUMNS) + 2)}")
    rows = {model: [] for model in (*arguments.sizes, *arguments.peers)}
    for root in arguments.sets:
        for model, figures in rows.items():
            figures.append(ours(root, model, arguments.work) if model in arguments.sizes else peer(root, model))
            show(root.name, model, figures[-1])
    for model, figures in rows.items():
        show(
            "mean",
            model,
            [None if None in column else statistics.mean(column) for column in zip(*figures, strict=True)],
        )


if __name__ == "__main__":
    main()
