"""Accuracy and time with default settings, beside anomalib's models in OpenVINO.

Each SET is a tree with train/good and test/. anomalib is no dependency of depthgate, so the peers need an environment
of their own:

    python3 -m venv /tmp/beside
    /tmp/beside/bin/pip install . 'anomalib==2.7.*'
    /tmp/beside/bin/python benchmarks/beside_anomalib.py WORK SET...

depthgate is timed from the decoded frame to its verdict. The models take turns, so that a slow spell of the machine
falls on all of them. WORK keeps the recipes and the peers' models, so that a second run only measures.
"""

import argparse
import statistics
import time
from pathlib import Path

import peers

from depthgate.calibration.calibrate import Options, calibrate
from depthgate.calibration.datasets import GOOD, read_cases, read_samples
from depthgate.calibration.evaluate import evaluate
from depthgate.calibration.metrics import image_auroc
from depthgate.calibration.view import evenly
from depthgate.models.inspector import Inspector
from depthgate.models.runtimes import prime_cache

SIZES = ("tiny", "small")
MODELS = (*SIZES, *peers.TRAINED, *peers.UNTRAINED)
ROUNDS, TIMED_FRAMES = 5, 20
COLUMNS = ("image AUROC", "caught", "good stopped", "p50 ms")


class Ours:
    def __init__(self, size, root, work):
        path = work / f"{root.name}-{size}.recipe"
        if not path.exists():
            prime_cache(calibrate(read_samples(root), Options(size=size)).recipe.write(path), work)
        self._inspector = Inspector.open(path, "cpu", work)

    def accuracy(self, cases):
        figures = evaluate(self._inspector, cases).to_dict()
        return figures["image_auroc"], 1 - figures["escape_rate"], figures["false_reject_rate"]

    def time_ms(self, frame):
        began_s = time.perf_counter()
        self._inspector.inspect(frame)
        return (time.perf_counter() - began_s) * 1000


class Peer:
    def __init__(self, name, root, work):
        self._is_trained = name in peers.TRAINED
        path = work / (f"{root.name}-{name}.xml" if self._is_trained else f"{name}.xml")
        if not path.exists():
            peers.export(name, read_samples(root).good, path)
        self._model = peers.Deployed(path)

    def accuracy(self, cases):
        """A peer has no threshold from good parts alone."""
        if not self._is_trained:
            return None, None, None
        good, bad = [], []
        for case in cases:
            score, _ = self._model.run(case.frame)
            (good if case.kind == GOOD else bad).append(score)
        return image_auroc(good, bad), None, None

    def time_ms(self, frame):
        _, took_ms = self._model.run(frame)
        return took_ms


def measure(root, names, work):
    """Each model's figures on one set."""
    models = {name: (Ours if name in SIZES else Peer)(name, root, work) for name in names}
    cases = read_cases(root)
    frames = [case.frame for case in evenly(cases, TIMED_FRAMES)]
    times_ms = {name: [] for name in names}
    for _ in range(ROUNDS):
        for name, model in models.items():
            times_ms[name] += map(model.time_ms, frames)
    return {name: (*model.accuracy(cases), statistics.median(times_ms[name])) for name, model in models.items()}


def show(title, model, figures):
    cells = ("" if figure is None else f"{figure:.4g}" for figure in figures)
    print(f"| {title} | {model} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--models", nargs="+", default=MODELS, choices=MODELS)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    print(f"| set | model | {' | '.join(COLUMNS)} |\n|{'---|' * (len(COLUMNS) + 2)}")
    results = []
    for root in arguments.sets:
        results.append(measure(root, arguments.models, arguments.work))
        for name, figures in results[-1].items():
            show(root.name, name, figures)
    for name in arguments.models:
        columns = zip(*(result[name] for result in results), strict=True)
        show("mean", name, [None if None in column else statistics.mean(column) for column in columns])


if __name__ == "__main__":
    main()
