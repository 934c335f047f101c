"""The cells: following parts on a cleated belt, nests, and accuracy beside the same parts lying still.

    python benchmarks/cells.py [lanes] [nests] [accuracy] [web] [clamp] [--seed 7] [--size tiny] [--clamp FOLDER]

All but `clamp` is simulated, and no figure depends on the clock. To keep them to minutes, runs draw their parts from a
pool of 64 of each kind, and `lanes` and `nests` leave out the detector, which has no say in what they count.
Seed 0 was used in development, so report another.
"""

import argparse
import math
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from depthgate.agent.config.camera import SimulatedSettings
from depthgate.agent.simulator import DEFECTS
from depthgate.agent.simulator.lanes import EDGES_MM, Lanes
from depthgate.agent.simulator.nests import Nests
from depthgate.agent.simulator.web import Web
from depthgate.agent.tracking.track import Sighting
from depthgate.agent.tracking.tracker import Geometry, Tracker
from depthgate.calibration.calibrate import Options, calibrate
from depthgate.calibration.datasets import read_cases, read_samples
from depthgate.calibration.evaluate import evaluate
from depthgate.calibration.metrics import image_auroc
from depthgate.calibration.samples import Samples
from depthgate.calibration.view import fit_view
from depthgate.models.inspector import Inspector
from depthgate.models.runtimes import prime_cache
from depthgate.models.verdict import Reason

MOVING = {"step_mm": 10, "exposure_ms": 2}  # 0.3 m/s
SEATING = {"missing": Reason.PART_MISSING, "tilted": Reason.BADLY_SEATED, "raised": Reason.BADLY_SEATED}


def frames(cell, folder, count):
    """As from a folder, which holds no time stamps."""
    return [replace(shot.frame, skew_s=0) for shot in cell.shots(folder, count)]


def nearest(truth, thing):
    return min(truth, key=lambda fact: math.dist((fact.x_mm, fact.y_mm), (thing.x_mm, thing.y_mm)))


def trained(samples, options):
    with tempfile.TemporaryDirectory() as folder:
        recipe = calibrate(samples, options).recipe.write(Path(folder) / "benchmark.recipe")
        prime_cache(recipe, Path(folder))
        return Inspector(recipe, "cpu", Path(folder))


def lanes(arguments):
    cell = Lanes(
        SimulatedSettings(cell="lanes", seed=arguments.seed, parts=arguments.parts, degrees=arguments.degrees, **MOVING)
    )
    view = fit_view(frames(cell, "train/good", 16), frames(cell, "empty", 24), cell=Options(lanes_mm=EDGES_MM))
    tracker, recent, judged, faults = Tracker(Geometry.of(view)), {}, [], 0
    for frame, _, truth in cell.run():
        recent = dict([*recent.items()][-60:]) | {frame.name: truth}
        detections = view.detect(frame)
        for due in tracker.coast(detections.trouble) if detections.trouble else tracker.follow(frame, detections.parts):
            if isinstance(due, Sighting):
                judged.append((nearest(recent[due.frame.name], due.part), due.part.lane, due.part.x_mm, due.part.y_mm))
            faults += not isinstance(due, Sighting) or bool(view.limits.breach(due.part))
    times = Counter(fact.number for fact, *_ in judged)
    by_lane = [[fact.number for fact, *_ in judged if fact.lane == lane] for lane in range(1, 5)]
    off_mm = [math.dist((fact.x_mm, fact.y_mm), place) for fact, _, *place in judged]
    print(
        f"{arguments.parts} parts at {arguments.degrees:g} degrees: {arguments.parts - len(times)} lost, "
        f"{len(judged) - len(times)} doubled, {faults} stopped unscored, "
        f"{sum(fact.lane != lane for fact, lane, *_ in judged)} in a wrong lane, "
        f"{sum(lane != sorted(lane) for lane in by_lane)} lanes out of order, "
        f"place off by {np.median(off_mm):.2f} mm (median) and {max(off_mm):.2f} mm (most)"
    )


def nests(arguments):
    cell = Nests(SimulatedSettings(cell="fixture", family="housing", seed=arguments.seed, parts=arguments.fixtures))
    view = fit_view(frames(cell, "train/good", 12), frames(cell, "empty", 5), kind="fixture")
    right, all_ = Counter(), Counter()
    for frame, _, truth in cell.run():
        flaws = {part.lane: part.flaw and part.flaw[0] for part in view.detect(frame).parts}
        for fact in truth:
            kind = fact.kind if fact.kind in SEATING else "seated"
            all_[kind] += 1
            right[kind] += flaws.get(fact.lane, "unseen") == SEATING.get(kind)
    counts = ", ".join(f"{kind} {right[kind]} of {count}" for kind, count in sorted(all_.items()))
    print(f"{arguments.fixtures} fixtures, named rightly by nest: {counts}")


def report(name, inspector, cell, kinds, good, defects):
    """By part: each finding is laid to the part that is nearest to it."""
    scores = {True: [], False: []}
    for kind, count in {"good": good, **dict.fromkeys(kinds, defects)}.items():
        for frame, _, truth in cell.shots(f"test/{kind}", count):
            findings = inspector.inspect(replace(frame, skew_s=0))
            if isinstance(cell, Web):
                scores[kind == "good"].append(findings[0].severity)
                continue
            placed = [finding for finding in findings if finding.x_mm is not None]
            found = {nearest(truth, finding).number: finding.severity for finding in placed}
            for fact in truth:
                scores[fact.kind == "good"].append(found.get(fact.number, math.inf))
    good, bad = np.array(scores[True]), np.array(scores[False])
    stopped = f"{np.sum(good > 1)} of {len(good)} good and {np.sum(bad > 1)} of {len(bad)} bad stopped"
    print(f"{name}: image AUROC {image_auroc(good, bad):.4f}; {stopped}", flush=True)


def accuracy(arguments):
    def lanes_with(plain=False, **motion):
        return Lanes(SimulatedSettings(cell="lanes", seed=arguments.seed, **MOVING, **motion), plain=plain)

    fixture = SimulatedSettings(cell="fixture", family="housing", seed=arguments.seed)
    for name, cell, scene, train, others in (
        ("Biscuits, still on a plain belt", lanes_with(plain=True), "belt", 20, {}),
        ("Biscuits on cleats at 0.3 m/s", lanes_with(), "belt", 20, {", then 8 ms of skew": lanes_with(skew_ms=8)}),
        ("Biscuits on cleats with 8 ms of skew", lanes_with(skew_ms=8), "belt", 20, {", then none": lanes_with()}),
        ("Mouldings, still on a plain belt", Nests(fixture, plain=True), "belt", 10, {}),
        ("Mouldings in the fixture", Nests(fixture), "fixture", 10, {}),
    ):
        if arguments.only in name:
            samples = Samples(frames(cell, "train/good", train), frames(cell, "empty", 24))
            inspector = trained(samples, Options(size=arguments.size, scene=scene))
            for suffix, tested in ({"": cell} | others).items():
                report(name + suffix, inspector, tested, DEFECTS, 0, arguments.defects)


def web(arguments):
    for name, plain in (("Foam, still", True), ("Foam at 0.3 m/s with 8 ms of skew", False)):
        cell = Web(SimulatedSettings(cell="web", seed=arguments.seed, skew_ms=8, **MOVING), plain=plain)
        inspector = trained(Samples(frames(cell, "train/good", 25)), Options(size=arguments.size, scene="surface"))
        report(name, inspector, cell, cell.kinds, 3 * arguments.defects, arguments.defects)


def clamp(arguments):
    for roi in (None, (60, 20, 520, 340)):
        inspector = trained(read_samples(arguments.clamp), Options(size=arguments.size, roi=roi))
        result = evaluate(inspector, read_cases(arguments.clamp))
        good, bad = max(case.rank for case in result.good), min(case.rank for case in result.bad)
        print(
            f"Clamp (real), --roi {roi}: image AUROC {result.overall.image_auroc:.4f}, {result.false_rejects} false "
            f"rejects, {result.overall.escaped} escapes; worst good {good:.2f} and best bad {bad:.2f} of the threshold"
        )


def main():
    checks = {check.__name__: check for check in (lanes, nests, accuracy, web, clamp)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checks", nargs="*", default=list(checks), help=", ".join(checks))
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--size", default="tiny")
    parser.add_argument("--parts", type=int, default=2000)
    parser.add_argument("--degrees", type=float, default=30, help="lanes: the travel's direction in the picture")
    parser.add_argument("--fixtures", type=int, default=200)
    parser.add_argument("--defects", type=int, default=10, help="frames for each kind of defect")
    parser.add_argument("--only", default="", help="accuracy: only the rows whose name holds this")
    parser.add_argument("--clamp", type=Path, default=Path("../shared/data/clamp"))
    arguments = parser.parse_args()
    for name in arguments.checks:
        checks[name](arguments)


if __name__ == "__main__":
    main()
