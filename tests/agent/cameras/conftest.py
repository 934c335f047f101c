import cv2
import numpy as np
import pytest

from depthgate.agent.cameras import open_camera
from depthgate.agent.config.camera import CameraSettings
from depthgate.models.camera.lens import Lens
from depthgate.models.camera.registration import Rig
from depthgate.models.frame import Frame

TWIST = tuple(cv2.Rodrigues(np.array([0.004, -0.008, 0.012]))[0].ravel())


@pytest.fixture
def marked():
    """marked(n): a small raw frame whose every colour and depth value tells which it is."""
    lens = Lens(64, 48, 60, 61, 32.5, 23.5, (-0.0625, 0.03125, 0, 0, 0))
    rig = Rig(Lens(80, 48, 40, 40, 39.5, 24.5), TWIST, (15, 0.25, -0.5))
    colour, depth = np.zeros((48, 64, 3), np.uint8), np.full((48, 80), 3000, np.uint16)
    return lambda n: Frame(colour + np.uint8([n, 1, 2]), depth + n, lens, 0.1, f"{n:03}", rig=rig)


@pytest.fixture
def opened():
    cameras = []

    def start(source="realsense", **settings):
        cameras.append(open_camera(CameraSettings(source=source, **settings)))
        return cameras[-1]

    yield start
    for camera in cameras:
        camera.close()
