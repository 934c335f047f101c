"""Rendered frames and recipes for the speed benchmarks, kept in a work folder so that a second run only times."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from depthgate.agent.simulator import FAMILIES, SimulatedCamera, write_set
from depthgate.agent.simulator.defects import make_part
from depthgate.agent.simulator.render import Placed, render
from depthgate.calibration.datasets import read_frames, read_samples
from depthgate.calibration.samples import Samples
from depthgate.models.camera.registration import Rig
from depthgate.models.recipe import Recipe
from depthgate.models.runtimes import prime_cache

DEPTHGATE = Path(sys.executable).with_name("depthgate")
SEED, FAMILY = 11, "housing"  # neither was used while tuning for speed
CAMERAS = {
    "640x480": SimulatedCamera(),
    "848x480": SimulatedCamera(width=848, height=480),
    "1280x720": SimulatedCamera(width=1280, height=720, focal=900),
}
BASELINE_MM = 15  # from a D435's depth sensor to its colour sensor


class Work:
    def __init__(self, folder):
        self.folder = folder.absolute()

    def tree(self, camera):
        if not (tree := self.folder / camera).exists():
            write_set(FAMILY, tree.with_suffix(".draft"), SEED, 40, 0, 30, 3, CAMERAS[camera])
            tree.with_suffix(".draft").rename(tree)
        return tree

    def frames(self, camera, folder="test/good"):
        return list(read_frames(self.tree(camera) / folder))

    def recipe(self, camera, size):
        return self.fitted(f"{camera}-{size}", lambda: read_samples(self.tree(camera)), size=size)

    def raw_frames(self, camera, folder="test/good"):
        return [unaligned(frame, camera) for frame in self.frames(camera, folder)]

    def raw_recipe(self, camera, size="small"):
        def samples():
            return Samples(self.raw_frames(camera, "train/good"), self.raw_frames(camera, "empty"))

        return self.fitted(f"{camera}-{size}-raw", samples, size=size)

    def fitted(self, name, samples, **options):
        if not (path := self.folder / f"{name}.recipe").exists():
            from depthgate.calibration.calibrate import Options, calibrate

            calibrate(samples(), Options(**options)).recipe.write(path)
        prime_cache(Recipe.read(path))
        return path


def six_in_view(camera, count):
    places = [(x_mm, y_mm) for x_mm in (-78, 0, 78) for y_mm in (-42, 42)]
    frames = []
    for index in range(count):
        rng = np.random.default_rng([SEED, index])
        parts = [Placed(make_part(FAMILIES[FAMILY], "good", rng), *place, rng.uniform(-180, 180)) for place in places]
        frames.append(render(parts, CAMERAS[camera], rng)[0])
    return frames


def unaligned(frame, camera):
    """With its depth as a sensor beside the colour one would give it, so that it has to be registered."""
    shift = round(CAMERAS[camera].focal * BASELINE_MM / CAMERAS[camera].distance_mm)
    rig = Rig(frame.lens, translation_mm=(BASELINE_MM, 0, 0))
    return replace(frame, depth=np.roll(frame.depth, -shift, axis=1), rig=rig)


def spread(times_ms):
    return "p50 {:.1f} ms, p99 {:.1f} ms".format(*np.percentile(times_ms, [50, 99]))


def run_trials(description, trials):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path, help="a folder for frames and recipes")
    parser.add_argument("trials", nargs="*", help=f"any of {', '.join(trials)}; all unless given")
    asked = parser.parse_args()
    asked.work.mkdir(parents=True, exist_ok=True)
    for name in asked.trials or trials:
        trials[name](Work(asked.work))
        sys.stdout.flush()
