import numpy as np
import pytest

from depthgate.calibration.datasets import write_frame
from depthgate.models.camera.lens import Lens
from depthgate.models.frame import Frame


@pytest.fixture
def make_frame():
    def make(name="000"):
        rng = np.random.default_rng(list(name.encode()))
        depth = rng.integers(3000, 4000, (24, 40), dtype=np.uint16)
        depth[rng.random(depth.shape) < 0.4] = 0
        colour = rng.integers(0, 256, (24, 40, 3), dtype=np.uint8)
        return Frame(colour, depth, Lens(40, 24, 61.5, 60.25, -12.5, 30.0), 0.1, name)

    return make


@pytest.fixture
def frame(make_frame):
    return make_frame()


@pytest.fixture
def folder(tmp_path, frame):
    """A frames folder that holds `frame`. Its name is not ASCII."""
    write_frame(tmp_path / "Prüf teile", frame)
    return tmp_path / "Prüf teile"
