"""Things for the simulator to lay on its belt, and frames of them."""

from dataclasses import replace

import numpy as np

from depthgate.agent.simulator import FAMILIES, SimulatedCamera
from depthgate.agent.simulator.canvas import Model, box, disc, ramp
from depthgate.agent.simulator.render import Grain, Placed, Surface, expose, render, shade

STEEL, DOUGH = (0.7, 0.7, 0.72), (0.7, 0.5, 0.27)
CAMERA = SimulatedCamera()


def thing(inside, height_mm, colour):
    albedo = np.full((*inside.shape, 3), colour, np.float32)
    return Model(height_mm * ramp(inside), albedo, 0.1, np.zeros(inside.shape, bool))


def part(family="cookie", seed=0):
    return FAMILIES[family](np.random.default_rng(seed), False)


def bolt(colour=STEEL):
    return thing(box(0, 0, 9, 3), 6, colour)


def crumb(across_mm=3.2):
    """Its edge slopes, and it is this wide halfway up."""
    return thing(disc(0, 0, across_mm / 2 + 0.2), 1.5, DOUGH)


def sliver():
    return thing(box(0, 0, 10, 0.7, 0.3), 0.6, DOUGH)


def flat(model):
    return replace(model, height=np.minimum(model.height, 1))


def frame_of(*placed, seed=0, camera=CAMERA):
    """Each of `placed` is a model, its x and y in mm, and its angle in degrees."""
    return render([Placed(*each) for each in placed], camera, np.random.default_rng(seed))[0]


def belt_run(placed, step_mm=20, camera=CAMERA):
    """The frames of these things going by to the right, from before the first comes until the last has gone.

    The belt is lit once, as one long strip. A thing's x is where it lies on that strip.
    """
    rng = np.random.default_rng(0)
    first_mm, last_mm = max(x for _, x, *_ in placed), min(x for _, x, *_ in placed)
    margin_px = camera.width + round(40 * camera.px_per_mm)
    length_px = round((first_mm - last_mm) * camera.px_per_mm) + 2 * margin_px
    middle_mm = (first_mm + last_mm) / 2
    scene = [Placed(model, x - middle_mm, y, degrees) for model, x, y, degrees in placed]
    strip = shade(scene, replace(camera, width=length_px), rng)
    grain = Grain.draw(rng, (camera.height, length_px), camera.noise_mm)
    starts = range(length_px - camera.width, -1, -round(step_mm * camera.px_per_mm))
    frames = []
    for number, start in enumerate(starts):
        noise_start = rng.integers(length_px - camera.width)
        surface = Surface(*(layer[:, start : start + camera.width] for layer in strip))
        noise = Grain(*(layer[:, noise_start : noise_start + camera.width] for layer in grain))
        frames.append(replace(expose(surface, camera, 1, noise), name=f"{number:05}"))
    return frames


def backwards(frames):
    """The same run from right to left."""
    return [replace(frame, name=f"{number:05}") for number, frame in enumerate(reversed(frames))]
