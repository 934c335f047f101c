"""`--method bank --features inet` beside anomalib 2.7's PatchCore, in one run, on a category of MVTec AD.

    /tmp/beside/bin/python benchmarks/bank_beside_anomalib.py FOLDER    # beside_anomalib.py makes that environment

Both have the same WideResNet-50 weights, every training picture and all the cores. Every doubt goes the peer's way.
depthgate is timed as a user runs it: the whole `depthgate calibrate` command, with its imports, threshold, engine and
page. Of anomalib only the bare torch model is timed, on ready tensors, at 224 pixels in place of its slower 256.

anomalib's coreset takes many minutes, and each of its steps does the same work. So `--steps` of them are timed,
unpatched, and the rest are counted at that rate. For its accuracy, the same greedy picks in its own projection are
then made by depthgate's quicker routine. `--steps 0` runs all of anomalib's own instead.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

import cv2
import numpy as np
import torch
from anomalib.models.components.sampling.k_center_greedy import KCenterGreedy
from anomalib.models.image.patchcore.torch_model import PatchcoreModel
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from depthgate.agent.inspection.offline.bench import bench
from depthgate.calibration.datasets import GOOD, read_cases, read_samples
from depthgate.calibration.evaluate import evaluate
from depthgate.calibration.methods.training import farthest_first
from depthgate.calibration.metrics import PixelCurves, PixelTally, image_auroc
from depthgate.models.inspector import Inspector
from depthgate.models.methods.bank.network import PRETRAINED

SIDE = 224  # as in the paper
DEPTHGATE = [sys.executable, "-c", "from depthgate.agent.cli.main import main; main()"]
FIGURES = ("image_auroc", "pixel_auroc", "aupro_30")


class Stopwatch:
    """Seconds on the clock and on the processor, a child's included."""

    def __enter__(self):
        self.seconds = -self._now()
        return self

    def __exit__(self, *_):
        self.seconds += self._now()

    @staticmethod
    def _now():
        return np.array([time.perf_counter(), sum(os.times()[:4])])


def ours(data, cases, folder):
    os.environ["DEPTHGATE_CACHE"] = str(folder / "engines")
    recipe = folder / "bank.recipe"
    command = [*DEPTHGATE, "calibrate", data, "--method", "bank", "--features", "inet", "--out", recipe]
    with Stopwatch() as whole:
        subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
    inspector = Inspector.open(recipe, "cpu")
    figures = evaluate(inspector, cases).to_dict()
    print(f"depthgate stops {figures['false_rejects']} good parts and passes {figures['escaped']} bad ones")
    frame_ms = bench(inspector, [case.frame for case in cases], 10).p50_ms
    return [*(figures[name] for name in FIGURES), *whole.seconds, frame_ms]


def tensor_of(frame):
    picture = cv2.resize(frame.colour, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    standard = (picture / 255 - IMAGENET_DEFAULT_MEAN) / IMAGENET_DEFAULT_STD
    return torch.from_numpy(np.ascontiguousarray(standard.transpose(2, 0, 1), np.float32))[None]


def peer_coreset(model, steps):
    """Fills the model's bank, and gives the seconds that anomalib's own routine needs for that."""
    if not steps:
        with Stopwatch() as whole:
            model.subsample_embedding(0.1)
        return whole.seconds
    patches = torch.vstack(model.embedding_store)
    model.embedding_store.clear()
    sampler = KCenterGreedy(patches, 0.1)
    entries, sampler.coreset_size = sampler.coreset_size, 1
    with Stopwatch() as projecting:
        sampler.select_coreset_idxs()
    with Stopwatch() as stepping:
        for _ in range(steps):
            sampler.update_distances(0 if sampler.min_distances is None else sampler.get_new_idx())
    print(f"anomalib's coreset: {entries} steps, of which {steps} took {stepping.seconds[0]:.1f} s")
    model.memory_bank = patches[farthest_first(sampler.features, entries)]
    return projecting.seconds + stepping.seconds / steps * (entries - 1)


@torch.inference_mode()
def peer(data, cases, steps):
    torch.manual_seed(0)
    model = PatchcoreModel(["layer2", "layer3"], backbone=PRETRAINED).train()
    model.feature_extractor.eval()
    pictures = [tensor_of(frame) for frame in read_samples(data).good]
    with Stopwatch() as encoding:
        for picture in pictures:
            model(picture)
    print(f"anomalib encodes {len(pictures)} pictures in {encoding.seconds[0]:.1f} s")
    seconds = encoding.seconds + peer_coreset(model, steps)
    model.eval()
    scores, times_ms, tally = {True: [], False: []}, [], PixelTally()
    for case in cases:
        picture = tensor_of(case.frame)
        with Stopwatch() as one:
            result = model(picture)
        times_ms.append(one.seconds[0] * 1e3)
        scores[case.kind == GOOD].append(float(result.pred_score))
        tally.add(cv2.resize(result.anomaly_map[0, 0].numpy(), case.frame.size), case.mask)
    pixels = PixelCurves.of([tally])
    figures = image_auroc(scores[True], scores[False]), pixels.roc.area(), pixels.pro.area(0.3)
    return [*figures, *seconds, statistics.median(times_ms)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", type=int, default=100, help="of anomalib's coreset to time; 0 runs them all")
    options = parser.parse_args()
    print(f"anomalib {version('anomalib')}, torch {version('torch')}, {torch.get_num_threads()} threads", flush=True)
    cases = list(read_cases(options.data))
    with tempfile.TemporaryDirectory() as folder:
        rows = {"depthgate": ours(options.data, cases, Path(folder))}
    rows["anomalib"] = peer(options.data, cases, options.steps)
    print("| | Image AUROC | Pixel AUROC | AUPRO 30% | Calibration, s | Its processor time, s | A picture, ms |")
    print("|---" * 7 + "|")
    for name, row in rows.items():
        print(
            "|", " | ".join([name, *(f"{value:.4f}" for value in row[:3]), *(f"{value:.0f}" for value in row[3:])]), "|"
        )
    print(f"depthgate calibrates {rows['anomalib'][3] / rows['depthgate'][3]:.1f} times as fast")


if __name__ == "__main__":
    main()
