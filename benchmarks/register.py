"""Times window-only registration at 1280x720, on a made-up scene with a D435's geometry, on one thread."""

import statistics
import timeit
from functools import partial

import cv2
import numpy as np

from depthgate.models.camera.lens import Lens, Window
from depthgate.models.camera.registration import Rig
from depthgate.models.frame import Frame

WHOLE, PART = Window(0, 0, 1280, 720), Window(480, 200, 300, 300)


def main():
    cv2.setNumThreads(1)
    depth = np.random.default_rng(0).normal(3000, 3, (720, 1280)).astype(np.uint16)
    depth[290:410, 540:700] -= 200
    turn = tuple(cv2.Rodrigues(np.array([0.003, 0.002, 0.01]))[0].ravel())
    rig = Rig(Lens(1280, 720, 640, 640, 640, 360), turn, (15, 0.2, 0.3))
    frame = Frame(None, depth, Lens(1280, 720, 920, 920, 640, 360, (-0.05, 0.06, 0, 0, -0.02)), 0.1, rig=rig)
    for window, step in ((WHOLE, 4), (WHOLE, 8), (PART, 1)):
        times_s = timeit.repeat(partial(frame.depth_mm, window, step), number=1, repeat=300)
        print(f"{window.width}x{window.height} at step {step}: median {statistics.median(times_s) * 1000:.2f} ms")


if __name__ == "__main__":
    main()
