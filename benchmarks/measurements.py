"""The precision, bias and speed of measurements.

    python benchmarks/measurements.py [spread] [bias] [longer] [belt] [real] [speed] [--data ../shared/data]

All but `real` is simulated, in true perspective. Only `speed` depends on the clock, and it takes a few seconds.
`belt` takes several minutes.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

sys.path.append(str(Path(__file__).parent / "rigs"))

from depthgate.agent.cameras.playback import Playback
from depthgate.agent.simulator.perspective import Prism, Solid, exact_housing, render_solids
from depthgate.agent.simulator.render import Grain
from depthgate.calibration.calibrate import Options, calibrate
from depthgate.calibration.datasets import read_frames, read_samples
from depthgate.calibration.samples import Samples
from depthgate.models.inspector import Inspector

from line_rig import until
from solids import CAMERA, REGION_PX, Bench, box_at, frames_of, insert_steps, plan_of
from station_rig import Cell

SIZES = {name: {"tool": name} for name in ("length", "width", "height", "area")}
TAUGHT = 24
STEP_APART_MM = 9  # from an insert to its reference
BELT_STEP_MM, PITCH_MM = 15, 90


def row(name, values, truth=None):
    made = values[~np.isnan(values)]
    bias = "" if truth is None else f", bias {made.mean() - truth:+.3f}"
    print(f"  {name:10} mean {made.mean():.3f}{bias}, deviation {made.std(ddof=1):.3f}; {len(made)} of {len(values)}")


def step_noise_mm():
    """The deviation of a step between two such regions, were they placed perfectly on nothing but the depth noise."""
    rng, apart_px = np.random.default_rng(0), round(STEP_APART_MM * CAMERA.px_per_mm)
    noises = (Grain.draw(rng, (480, 640), CAMERA.noise_mm).depth_mm for _ in range(8))
    means = np.array([cv2.blur(noise, (REGION_PX, REGION_PX))[20:-20, 20:-20] for noise in noises])
    return (means[..., apart_px:] - means[..., :-apart_px]).std()


def spread(arguments):
    frames = frames_of(exact_housing(), TAUGHT + 80, seed=1)
    others = {name: {"tool": name} for name in ("volume", "flatness", "hole", "count", "lightness", "colour")}
    others["diameter"] = {"tool": "diameter", "region": box_at(22, 12, 11, 32)}
    values = Bench.of(frames[:TAUGHT]).set_up(SIZES | insert_steps() | others).values(*frames[TAUGHT:])
    truths = {"length": 60, "width": 40, "height": 11, "area": 2378.5, "hole": 6, "diameter": 8, "count": 7}
    print("Housings at any place and angle, from single frames:")
    for name in values:
        row(name, values[name], 3 if name.startswith("insert") else truths.get(name))
    steps = np.concatenate([values[name] for name in insert_steps()])
    print(
        f"  The steps vary by {steps.std(ddof=1) / step_noise_mm():.2f} times the {step_noise_mm():.3f} mm of the noise"
    )


def bias(arguments):
    blocks = {f"{height} mm high": Prism(60, 40, height) for height in (3, 10, 20, 35)}
    blocks["11 mm high, with 6 degrees of draft"] = Prism(60, 40, 11, draft=0.11)
    for name, block in blocks.items():
        frames = frames_of([block], 32, seed=2, reach_mm=(55, 30))
        for camera, seen in (("colour and depth", frames), ("depth alone", [replace(f, colour=None) for f in frames])):
            values = Bench.of(seen[:12]).set_up(SIZES).values(*seen[12:])
            print(f"A block of 60 by 40 mm, {name}, by {camera}:")
            for tool, truth in (("length", 60), ("width", 40), ("height", block.top)):
                row(tool, values[tool], truth)


def longer(arguments):
    bench = Bench.of(frames_of(exact_housing(), TAUGHT, seed=1)).set_up(SIZES)
    usual, long = (bench.values(*frames_of(exact_housing(length), 30, seed=length))["length"] for length in (60, 61))
    print(f"A housing that is 1 mm longer reads {long.mean() - usual.mean():.3f} mm longer, over 30 of each")


def belt_frames(housings, rng):
    solids = [Solid(prisms, 0, rng.uniform(-20, 20), rng.uniform(-180, 180)) for prisms in housings]
    reach_mm = CAMERA.out_of_sight_mm
    starts_mm = -reach_mm - PITCH_MM * np.arange(len(solids)) - rng.uniform(0, BELT_STEP_MM, len(solids))
    for number, moved_mm in enumerate(np.arange(0, 2 * BELT_STEP_MM - starts_mm[-1] + PITCH_MM, BELT_STEP_MM)):
        moved = (solid._replace(x_mm=start + moved_mm) for solid, start in zip(solids, starts_mm, strict=True))
        frame = render_solids([solid for solid in moved if abs(solid.x_mm) < reach_mm], CAMERA, rng)
        yield replace(frame, name=f"{number:05}")


def belt(arguments):
    """A whole station in free mode, with its learned check."""
    rng = np.random.default_rng(3)
    plan = plan_of(insert_steps(min=2.7, max=3.3))
    recipe = calibrate(Samples(frames_of(exact_housing(), 60, 4, (25, 20))), Options(size="tiny"), measure=plan).recipe
    are_bad = rng.permutation(np.arange(arguments.good + arguments.sunk) < arguments.sunk)
    housings = [exact_housing(sunk_mm=rng.permutation([0.6 if is_bad else 0, 0, 0, 0])) for is_bad in are_bad]
    results, listening = [], []

    def frames():
        until(lambda: listening)
        yield from belt_frames(housings, rng)

    with tempfile.TemporaryDirectory() as folder:
        inspector = Inspector(recipe, "cpu", Path(folder))
        station = Cell(Path(folder)).run("free", inspector, Playback(frames()), mqtt=None)
        station.state.events.listen("benchmark", lambda event: results.append(event.result))
        listening.append(True)
        station.thread.join()
    print(f"On a belt that moves {BELT_STEP_MM} mm a frame, with limits of 3 ± 0.3 mm:")
    for is_bad, name in ((True, "one insert sunk by 0.6 mm"), (False, "good")):
        alike = [result for result, bad in zip(results, are_bad, strict=True) if bad == is_bad]
        print(f"  {len(alike)} housings, {name}: {dict(Counter(result.reason.name.lower() for result in alike))}")
    steps = [step for result in alike for step in result.measurements.values()]
    row("step", np.array([step.value for step in steps], float), 3)
    print(f"  Each is the mean of {np.mean([step.frames for step in steps]):.1f} frames")


def real(arguments):
    clamps = read_samples(arguments.data / "clamp").good
    frames = [*clamps, *read_frames(arguments.data / "clamp/test/good")]
    print("One still clamp, before a Primesense camera, in mm:")
    for name, values in Bench.of(clamps, roi=(60, 20, 520, 340)).set_up(SIZES).values(*frames).items():
        row(name, values)
    screws = read_samples(arguments.data / "real/screw").good
    bench = Bench.of(screws[:30]).set_up({name: SIZES[name] for name in ("length", "width")})
    each = [bench.values(screw) for screw in screws[30:130]]
    print("Different screws, at any angle, in pixels:")
    for name in ("length", "width"):
        row(name, np.concatenate([values[name] for values in each]))


def speed(arguments):
    others = {name: {"tool": name} for name in ("length", "width", "height", "flatness", "hole", "colour")}
    bench = Bench.of(frames_of(exact_housing(), 12, seed=1)).set_up(others | insert_steps())
    times_ms = []
    for frame in bench.good * 20:
        [posed] = bench.posed(frame)
        bench.view.cut(posed)  # as the checks do first
        began_s = time.perf_counter()
        bench.measure(posed)
        times_ms.append((time.perf_counter() - began_s) * 1000)
    median, p99 = np.percentile(times_ms, (50, 99))
    print(f"{', '.join(others)} and four steps: {median:.2f} ms a part, and {p99:.2f} ms at the 99th percentile")


def main():
    checks = {check.__name__: check for check in (spread, bias, longer, belt, real, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checks", nargs="*", help=", ".join(checks))
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--good", type=int, default=120, help="housings on the belt")
    parser.add_argument("--sunk", type=int, default=60, help="housings with a sunk insert among them")
    arguments = parser.parse_args()
    for name in arguments.checks or checks:
        checks[name](arguments)


if __name__ == "__main__":
    main()
