import gc
import runpy
from pathlib import Path

import pytest

SoftwareCamera = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "software_camera.py"))["SoftwareCamera"]


@pytest.fixture
def software_camera():
    """software_camera(frame, serial="0123", fps=30).plug().show(frame); then `source: realsense` opens it."""
    made = []

    def make(like, **options):
        made.append(SoftwareCamera(like, **options))
        return made[-1]

    yield make
    for camera in made:
        camera.close()
    gc.collect()  # a handle that is left keeps the device attached for the next test
