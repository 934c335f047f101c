"""The label check's figures, through the same files and calls as the command line.

    python benchmarks/labels.py mnist FOLDER     train.npz and the test idx files
    python benchmarks/labels.py fashion FOLDER   the four idx files, as Debian's dataset-fashion-mnist has them
    python benchmarks/labels.py cifar10 ZIP      {train,test}/<label>/ pictures
    python benchmarks/labels.py belt [--seed 7] [--parts 30] [--tests 60] [--strangers AX-10403 ...]

With --classes, only those classes of a public set are used, under look-alike part numbers from AX-10400 up:

    python benchmarks/labels.py cifar10 ZIP --shots 100 --classes airplane automobile bird cat deer

`--encoder resnet18.a1_in1k --without discriminant` measures the fast encoder and the two branches alone.
Seed 0, and splits of the training sets, were used to develop the check.
"""

import argparse
import gzip
import shutil
import tempfile
import time
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from depthgate.agent.inspection.offline import bench
from depthgate.agent.simulator.families import LOOK_ALIKES
from depthgate.agent.simulator.files import describe, save
from depthgate.agent.simulator.render import Placed, render
from depthgate.agent.simulator.scenes import CAMERA, seeded
from depthgate.calibration.datasets.images import encoded
from depthgate.calibration.methods.label.calibrate import calibrate_labels
from depthgate.calibration.methods.label.evaluate import evaluate_labels
from depthgate.calibration.methods.label.folders import read_labelled
from depthgate.calibration.options import Options
from depthgate.models.inspector import Inspector
from depthgate.models.runtimes import prime_cache

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
CLOTHES = ("t-shirt top", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot")


def idx(folder, split):
    def read(name, header):
        return np.frombuffer(gzip.decompress((folder / f"{split}-{name}-ubyte.gz").read_bytes()), np.uint8, -1, header)

    return read("images-idx3", 16), read("labels-idx1", 8)


def write_pictures(out, names, pictures, labels):
    for name in names:
        (out / name).mkdir(parents=True)
    for index, (picture, label) in enumerate(zip(pictures.reshape(-1, 28, 28), labels, strict=True)):
        (out / names[label] / f"{index}.png").write_bytes(encoded(picture, ".png"))


def write_belt(out, arguments):
    describe(out, CAMERA)
    for label, family in LOOK_ALIKES.items():
        for split, count in (
            ("train", arguments.parts * (label not in arguments.strangers)),
            ("test", arguments.tests),
        ):
            for index in range(count):
                rng = seeded(arguments.seed, label, split, index)
                pose = rng.uniform(-25, 25), rng.uniform(-20, 20), rng.uniform(-180, 180)
                frame, _ = render([Placed(family(rng, False), *pose)], CAMERA, rng)
                save(out / split / label, replace(frame, name=f"{index:03}"), None, CAMERA, False)


def as_part_numbers(out, classes):
    for split in ("train", "test"):
        for number, name in enumerate(classes, 10400):
            (out / split / name).rename(out / split / f"AX-{number}")
        for folder in (out / split).iterdir():
            if not folder.name.startswith("AX-"):
                shutil.rmtree(folder)


def write_data(out, arguments):
    if arguments.data == "belt":
        write_belt(out, arguments)
    elif arguments.data == "cifar10":
        zipfile.ZipFile(arguments.path).extractall(out)
    elif arguments.data == "fashion":
        write_pictures(out / "train", CLOTHES, *idx(arguments.path, "train"))
        write_pictures(out / "test", CLOTHES, *idx(arguments.path, "t10k"))
    else:
        train = np.load(arguments.path / "train.npz")
        write_pictures(out / "train", DIGITS, train["images"], train["labels"])
        write_pictures(out / "test", DIGITS, *idx(arguments.path, "t10k"))
    if arguments.classes:
        as_part_numbers(out, arguments.classes)


def measure(data, options, folder):
    began_s, began_cpu_s = time.monotonic(), time.process_time()
    recipe = calibrate_labels(data, options).recipe.write(folder / "labels.recipe")
    prime_cache(recipe, folder)
    print(f"Calibrated in {time.monotonic() - began_s:.0f} s, {time.process_time() - began_cpu_s:.0f} s of CPU.")
    inspector = Inspector(recipe, "cpu", folder)
    print(*recipe.made.summary, *evaluate_labels(inspector, data).in_words(), sep="\n")
    label, frames = next(iter(read_labelled(data, "test").items()))
    timing = bench.bench(inspector, [replace(frame, label=label) for frame in frames[:20]], 100)
    print(f"Frame to verdict: p50 {timing.p50_ms:.1f} ms, p99 {timing.p99_ms:.1f} ms.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", choices=["mnist", "fashion", "cifar10", "belt"])
    parser.add_argument("path", type=Path, nargs="?")
    parser.add_argument("--classes", nargs="*", default=[], help="of a public set, to rename as part numbers")
    parser.add_argument("--shots", type=int, help="pictures of each label, to calibrate on")
    parser.add_argument("--encoder")
    parser.add_argument("--words")
    parser.add_argument("--without", nargs="*", default=[])
    parser.add_argument("--false-reject", type=float, default=0.01)
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--parts", type=int, default=30, help="of each label, to calibrate on")
    parser.add_argument("--tests", type=int, default=60, help="of each label")
    parser.add_argument("--strangers", nargs="*", default=[], help="labels to leave out of the calibration")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the written data for the next run")
    arguments = parser.parse_args()
    options = Options(
        method="label",
        shots=arguments.shots,
        encoder=arguments.encoder,
        words=arguments.words,
        without=tuple(arguments.without),
        false_reject=arguments.false_reject,
    )
    with tempfile.TemporaryDirectory() as folder:
        data = arguments.keep or Path(folder) / "data"
        if not data.exists():
            write_data(data, arguments)
        measure(data, options, Path(folder))


if __name__ == "__main__":
    main()
