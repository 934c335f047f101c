"""Things for the simulator to lay on its belt, and frames of them."""

from dataclasses import replace

import numpy as np

from depthgate.agent.simulator import FAMILIES, SimulatedCamera
from depthgate.agent.simulator.canvas import Model, box, disc, ramp
from depthgate.agent.simulator.render import Placed, render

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
