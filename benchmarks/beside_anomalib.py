"""depthgate beside anomalib 2.7 on the CPU, in one run, on simulated parts at 848x480.

anomalib is no dependency of depthgate, so give the two an environment of their own:

    python3 -m venv /tmp/beside
    /tmp/beside/bin/pip install . 'anomalib==2.7.*'
    /tmp/beside/bin/python benchmarks/beside_anomalib.py

Every doubt goes the peer's way. depthgate is timed from the whole frame to its verdict. anomalib gets depthgate's
crops, already found, turned to one pose and made into tensors, and only its bare torch model is timed. CFM has
random weights, which take as long as trained ones; it is timed with and without the belt's points, and the quicker
counts. PatchCore has its defaults and pretrained weights, and banks every good part that depthgate calibrates on.
"""

import argparse
import math
import statistics
import tempfile
import time
from importlib.metadata import version
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import timm
import torch
from anomalib.models.components.sampling.k_center_greedy import KCenterGreedy
from anomalib.models.image.cfm import components
from anomalib.models.image.cfm.torch_model import CFMModel
from anomalib.models.image.patchcore.torch_model import PatchcoreModel
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from depthgate.agent.inspection.offline.bench import bench
from depthgate.agent.simulator import FAMILIES, SimulatedCamera, write_set
from depthgate.calibration.calibrate import Options, calibrate
from depthgate.calibration.datasets import GOOD, read_cases, read_samples
from depthgate.calibration.metrics import image_auroc
from depthgate.models.inspector import Inspector

CAMERA = SimulatedCamera(width=848, height=480)
SIDE = 224  # as in both papers; anomalib's own default for PatchCore, 256, is slower


def arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--peers", nargs="+", choices=("cfm", "patchcore"), default=["cfm", "patchcore"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--train", type=int, default=130, help="good parts to calibrate on")
    parser.add_argument("--good", type=int, default=60, help="good parts to test")
    parser.add_argument("--defects", type=int, default=12, help="defective parts of each kind")
    parser.add_argument("--frames", type=int, default=200, help="frames to time depthgate on")
    parser.add_argument("--cfm-frames", type=int, default=2, help="frames to time CFM on; the quickest counts")
    return parser.parse_args()


def crop_of(inspector, frame):
    """None where depthgate finds nothing to crop; both sides then count the frame as stopped."""
    parts = [part for part in inspector.detect(frame).parts if part.whole]
    return inspector.recipe.view.crop(frame, max(parts, key=lambda part: part.area_px)) if parts else None


def as_batch(picture):
    return torch.from_numpy(np.ascontiguousarray(picture.transpose(2, 0, 1), np.float32))[None]


def colour_of(crop):
    return as_batch((cv2.resize(crop.colour, (SIDE, SIDE)) / 255 - IMAGENET_DEFAULT_MEAN) / IMAGENET_DEFAULT_STD)


def cloud_of(crop, pixel_mm, floor_mm):
    """In metres, with zeros where the height is under `floor_mm`: CFM's paper drops the background that way."""
    height = cv2.resize(crop.shape[..., 0], (SIDE, SIDE))
    x, y = np.meshgrid(*(np.linspace(-0.5, 0.5, SIDE) * pixels * pixel_mm for pixels in crop.shape.shape[1::-1]))
    return as_batch(np.dstack([x, y, CAMERA.distance_mm - height]) / 1000 * (height >= floor_mm)[..., None])


@torch.inference_mode()
def run(model, *inputs):
    """The score, and the milliseconds that it took."""
    start_s = time.perf_counter()
    score = float(model(*inputs).pred_score)
    return score, (time.perf_counter() - start_s) * 1e3


def random_cfm():
    create = timm.create_model
    with (
        mock.patch.object(timm, "create_model", lambda **options: create(**options | {"pretrained": False})),
        mock.patch.object(components, "_resolve_pointmae_weights", return_value=Path("no weights")),
    ):
        return CFMModel().eval()


def cfm_ms(inspector, frames):
    model, cutter = random_cfm(), inspector.recipe.view.cutter
    crops = [crop_of(inspector, frame) for frame in frames]
    times = {
        name: min(run(model, colour_of(crop), cloud_of(crop, cutter.pixel, floor_mm))[1] for crop in crops)
        for name, floor_mm in (("with the belt", -math.inf), ("without", cutter.top_mm / 4))
    }
    print("  CFM:", ", ".join(f"{name} {ms:.0f} ms" for name, ms in times.items()))
    return min(times.values())


def quick_distances(sampler, cluster_center):
    """The distances that anomalib's coreset takes, as one product. That step is not timed, and would take minutes."""
    if not hasattr(sampler, "squares"):
        sampler.squares = sampler.features.square().sum(1)
    index = int(cluster_center)
    squares = sampler.squares + sampler.squares[index] - 2 * (sampler.features @ sampler.features[index])
    apart = squares.clamp(min=0).sqrt()[:, None]
    sampler.min_distances = apart if sampler.min_distances is None else torch.minimum(sampler.min_distances, apart)


def patchcore(inspector, good, cases):
    """Its score for each case, and its median time."""
    torch.manual_seed(0)
    model = PatchcoreModel(["layer2", "layer3"], backbone="wide_resnet50_2.tv_in1k").train()
    model.feature_extractor.eval()
    for crop in filter(None, (crop_of(inspector, frame) for frame in good)):
        model(colour_of(crop))
    with mock.patch.object(KCenterGreedy, "update_distances", quick_distances):
        model.subsample_embedding(0.1)
    model.eval()
    crops = (crop_of(inspector, case.frame) for case in cases)
    runs = [run(model, colour_of(crop)) if crop else (math.inf, None) for crop in crops]
    return [score for score, _ in runs], statistics.median(ms for _, ms in runs if ms)


def our_score(inspector, frame):
    scores = (finding.worst for finding in inspector.inspect(frame))
    return max(worst.score / worst.threshold if worst else math.inf for worst in scores)


def auroc(scores, cases):
    scores, good = np.array(scores), np.array([case.kind == GOOD for case in cases])
    return image_auroc(scores[good], scores[~good])


def compare(family, folder, options):
    write_set(family, folder, options.seed, options.train, 0, options.good, options.defects, CAMERA)
    samples, cases = read_samples(folder), list(read_cases(folder))
    frames, row = [case.frame for case in cases], {}
    for size in ("tiny", "small"):
        recipe = calibrate(samples, Options(size=size)).recipe.write(folder / f"{size}.recipe")
        inspector = Inspector(recipe, "cpu", folder / "engines")
        timing = bench(inspector, frames, options.frames)
        row[f"{size} p50 ms"], row[f"{size} p99 ms"] = timing.p50_ms, timing.p99_ms
        row[f"{size} outside the graph, p50 ms"] = timing.outside_graph.p50_ms
        row[f"{size} image AUROC"] = auroc([our_score(inspector, frame) for frame in frames], cases)
    if "cfm" in options.peers:
        row["CFM ms"] = cfm_ms(inspector, [samples.good[index] for index in range(options.cfm_frames)])
    if "patchcore" in options.peers:
        scores, row["PatchCore p50 ms"] = patchcore(inspector, samples.good, cases)
        row["PatchCore image AUROC"] = auroc(scores, cases)
    return row


def show(title, row):
    print(title)
    for name, value in row.items():
        print(f"  {name:36}{value:12.{4 if 'AUROC' in name else 1}f}")
    for size, peer in (("tiny", "CFM ms"), ("small", "CFM ms"), ("small", "PatchCore p50 ms")):
        if peer in row:
            print(f"  {size} is {row[peer] / row[f'{size} p50 ms']:.1f} times as fast as {peer.split()[0]}")
    if "PatchCore image AUROC" in row:
        print(
            f"  1 - AUROC: small {1 - row['small image AUROC']:.4f}, PatchCore {1 - row['PatchCore image AUROC']:.4f}"
        )


def main():
    options, rows = arguments(), []
    print(*(f"{name} {version(name)}," for name in ("anomalib", "torch", "onnxruntime")), end=" ")
    print(f"{torch.get_num_threads()} threads, simulated parts, seed {options.seed}")
    for family in options.families:
        print(f"Measuring {family}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            rows.append(compare(family, Path(folder), options))
        show(family, rows[-1])
    if len(rows) > 1:
        show("mean", {name: statistics.mean(row[name] for row in rows) for name in rows[0]})


if __name__ == "__main__":
    main()
