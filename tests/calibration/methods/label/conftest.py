"""One small calibration on the belt, and one on real digits."""

from dataclasses import replace

import numpy as np
import pytest

from depthgate.agent.simulator import SimulatedCamera
from depthgate.agent.simulator.families import LOOK_ALIKES
from depthgate.agent.simulator.render import Placed, render
from depthgate.calibration.datasets import write_frame
from depthgate.calibration.datasets.images import encoded
from depthgate.calibration.methods.label.calibrate import calibrate_labels
from depthgate.calibration.options import Options
from depthgate.models.inspector import Inspector
from depthgate.models.runtimes import prime_cache

CAMERA = SimulatedCamera(width=200, height=180, focal=330)
DIGITS = {"zero": 0, "one": 1, "Seven": 7}


@pytest.fixture(scope="package")
def shot():
    """shot(part number, seed): a frame of one such part, at any angle."""

    def take(number, seed):
        rng = np.random.default_rng([seed, *number.encode()])
        part = Placed(LOOK_ALIKES[number](rng, False), *rng.uniform(-8, 8, 2), rng.uniform(-180, 180))
        return replace(render([part], CAMERA, rng)[0], name=str(seed))

    return take


@pytest.fixture(scope="package")
def opened(tmp_path_factory):
    def open_it(recipe):
        recipe = recipe.write(tmp_path_factory.mktemp("labels") / "labels.recipe")
        prime_cache(recipe)
        return Inspector(recipe, "cpu")

    return open_it


@pytest.fixture(scope="package")
def belt_data(shot, tmp_path_factory):
    """Three housings, one of them longer. The last frame of AX-10401 is misfiled."""
    root = tmp_path_factory.mktemp("belt")
    for number in ("AX-10401", "AX-10402", "AX-10405"):
        for seed in range(20):
            write_frame(root / "train" / number, shot(number, seed))
    write_frame(root / "train" / "AX-10401", shot("AX-10405", 20))
    return root


@pytest.fixture(scope="package")
def belt(belt_data, opened):
    return opened(calibrate_labels(belt_data, Options(method="label", size="tiny", epochs=60)).recipe)


@pytest.fixture(scope="package")
def digit_data(shared_data, tmp_path_factory):
    """From MNIST's training set alone. `four` is only among the tests."""
    root, mnist = tmp_path_factory.mktemp("digits"), dict(np.load(shared_data / "mnist" / "train.npz"))
    for name, digit in (DIGITS | {"four": 4}).items():
        for index, picture in enumerate(mnist["images"][mnist["labels"] == digit][:190]):
            folder = root / ("train" if index < 150 else "test") / name
            if name in DIGITS or index >= 180:
                folder.mkdir(parents=True, exist_ok=True)
                (folder / f"{index}.png").write_bytes(encoded(picture.reshape(28, 28), ".png"))
    return root


@pytest.fixture(scope="package")
def digits(digit_data, shared_data, opened):
    options = Options(method="label", words=str(shared_data / "glove-labels.50d.txt"), epochs=20)
    return opened(calibrate_labels(digit_data, options).recipe)
