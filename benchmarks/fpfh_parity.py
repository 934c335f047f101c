"""Our FPFH against Open3D's, from the same points, each with its own normals. Exits 1 if they disagree.

    pip install open3d && python benchmarks/fpfh_parity.py

Ours is in single precision, so now and then a pair falls into the next bin, which moves that bin by about 1.
"""

import sys
import time

import numpy as np
import open3d

from depthgate.models.methods.bank.features import HISTOGRAM_NEIGHBOURS, NORMAL_NEIGHBOURS
from depthgate.models.methods.bank.fpfh import fpfh

MAX_MEAN_ERROR = 0.01  # of a bin; a point's 33 bins sum to 600


def clouds():
    rng = np.random.default_rng(0)
    y, x = np.indices((70, 70)) - 35.0
    heights = {
        "plane": 0.3 * x,
        "dome": np.sqrt(np.maximum(900 - x * x - y * y, 0)),
        "step": 12.0 * (x + y / 3 > 0),
        "ripples": 3 * np.sin(x / 4) * np.cos(y / 7),
    }
    for name, height in heights.items():
        yield name, np.dstack([x, y, height + rng.normal(0, 0.2, x.shape)]).reshape(-1, 3)
    yield "scattered", rng.normal(0, (20, 20, 2), (4900, 3))


def of_open3d(points):
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
    cloud.estimate_normals(open3d.geometry.KDTreeSearchParamKNN(NORMAL_NEIGHBOURS))
    cloud.orient_normals_to_align_with_direction((0, 0, 1))
    search = open3d.geometry.KDTreeSearchParamKNN(HISTOGRAM_NEIGHBOURS)
    return open3d.pipelines.registration.compute_fpfh_feature(cloud, search).data.T


def timed(describe, *arguments):
    began_s = time.process_time()
    return describe(*arguments), (time.process_time() - began_s) * 1e3


def main():
    print(f"Open3D {open3d.__version__}; times are the processor's")
    print("| Cloud | Mean error | Largest | Ours, ms | Open3D, ms |\n|---|---|---|---|---|")
    means = []
    for name, points in clouds():
        (ours, our_ms), (theirs, their_ms) = (
            timed(fpfh, points, NORMAL_NEIGHBOURS, HISTOGRAM_NEIGHBOURS),
            timed(of_open3d, points),
        )
        errors = np.abs(ours - theirs)
        means.append(errors.mean())
        print(f"| {name} | {errors.mean():.1e} | {errors.max():.2f} | {our_ms:.0f} | {their_ms:.0f} |")
    sys.exit(0 if np.max(means) < MAX_MEAN_ERROR else 1)


if __name__ == "__main__":
    main()
