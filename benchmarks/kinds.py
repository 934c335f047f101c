"""How well kinds of defect are named from five examples each, on rendered parts, and what that costs a reject."""

import argparse
import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from depthgate.agent.simulator.defects import DEFECTS
from depthgate.agent.simulator.scenes import CAMERA, sample
from depthgate.calibration.calibrate import calibrate
from depthgate.calibration.samples import Samples
from depthgate.models import decision
from depthgate.models.inspector import Inspector
from depthgate.models.kinds.naming import NamedDefect, Namer
from depthgate.models.recipe import Recipe
from depthgate.models.verdict import UNKNOWN_KIND, Defect, Verdict

EXAMPLES = 5
DRAWS = 20  # of the examples
SEED = 23  # no figure of the namer was set on these parts

Rejects = dict[str, list[tuple[Defect, ...]]]  # by their true kind


def frames(family: str, folder: str, count: int) -> list:
    return [sample(family, folder, index, SEED, CAMERA, 180)[0] for index in range(count)]


def recipe_for(family: str, folder: Path) -> Recipe:
    path = folder / f"{family}.recipe"
    if not path.exists():
        calibrate(Samples(frames(family, "train/good", 100), frames(family, "empty", 5))).recipe.write(path)
    return Recipe.read(path)


def rejects_of(family: str, inspector: Inspector, count: int) -> tuple[Rejects, list[float]]:
    """And the processor time that describing each one's defects took, in ms."""
    rejects, describing_ms, describe = defaultdict(list), [], decision.described

    def timed(*arguments):
        began_s = time.thread_time()
        defect = describe(*arguments)
        describing_ms[-1] += (time.thread_time() - began_s) * 1000
        return defect

    decision.described = timed
    for kind in DEFECTS:
        for frame in frames(family, f"test/{kind}", count):
            describing_ms.append(0.0)
            finding = inspector.inspect(frame)[0]
            if finding.verdict is Verdict.REJECT:
                rejects[kind].append(finding.defects)
            else:
                describing_ms.pop()
    decision.described = describe
    return rejects, describing_ms


def shares(rejects: Rejects, untaught: str, naming_ms: list[float]) -> tuple[float, float]:
    """Of the other rejects of the six taught kinds, those named rightly; and of the seventh, those left unknown."""
    random, right, unknown = np.random.default_rng(0), [], []
    for _ in range(DRAWS):
        examples, tests = [], [(untaught, defects) for defects in rejects[untaught]]
        for kind in sorted(rejects.keys() - {untaught}):
            drawn = random.permutation([index for index, defects in enumerate(rejects[kind]) if defects])[:EXAMPLES]
            examples += [NamedDefect(kind, rejects[kind][index][0].traits) for index in drawn]
            tests += [(kind, defects) for index, defects in enumerate(rejects[kind]) if index not in drawn]
        namer = Namer(examples)
        for kind, defects in tests:
            began_s = time.thread_time()
            name = namer.named(defects)[0].kind if defects else UNKNOWN_KIND
            naming_ms.append((time.thread_time() - began_s) * 1000)
            if kind == untaught:
                unknown.append(name == UNKNOWN_KIND)
            else:
                right.append(name == kind)
    return float(np.mean(right)), float(np.mean(unknown))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", type=Path, help="a folder of <family>.recipe; those that are missing are calibrated")
    parser.add_argument("--parts", type=int, default=25, help="of each kind")
    options = parser.parse_args()
    cv2.setNumThreads(1)  # as on a station
    for family in "housing", "blister", "cookie":
        rejects, describing_ms = rejects_of(family, Inspector(recipe_for(family, options.recipes)), options.parts)
        naming_ms: list[float] = []
        print(f"{family}: {len(describing_ms)} rejects")
        for untaught in DEFECTS:
            print(
                "  without {}: {:.1%} named rightly, {:.1%} of it unknown".format(
                    untaught, *shares(rejects, untaught, naming_ms)
                )
            )
        for name, times_ms in ("describing", describing_ms), ("naming", naming_ms):
            print("  {}: {:.2f} ms a reject, p99 {:.2f} ms".format(name, *np.percentile(times_ms, (50, 99))))
