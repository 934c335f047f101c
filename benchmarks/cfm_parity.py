"""cfm beside anomalib 2.7's CFM at full size: are the features the same, and what do they cost?

anomalib is no dependency of depthgate, so give the two an environment of their own:

    python3 -m venv /tmp/beside
    /tmp/beside/bin/pip install '.[cfm]' 'anomalib==2.7.*'
    /tmp/beside/bin/python benchmarks/cfm_parity.py FOLDER [--only parity|cost]

Both sides get the same seeded random weights and the same rendered biscuit, whose files are kept in FOLDER. For the
cost, each runs in a process of its own. depthgate is timed from the whole frame to its verdict; anomalib gets the
crop's picture and cloud ready made, with the background already dropped, and only its bare torch model is timed.
Empty FOLDER after any change to the code, or the engine is built again inside the measured process.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np

from depthgate.agent.inspection.offline.bench import peak_rss_mb
from depthgate.calibration.datasets import read_frames
from depthgate.models.inspector import Inspector
from depthgate.models.methods.loading import open_check
from depthgate.models.recipe import Recipe

TOLERANCE = 1e-4
# torch is imported only where it is used, as a station never loads it and its memory would count.


def frame_in(folder):
    return read_frames(folder / "parts" / "test" / "good")[0]


def crop_of(recipe, frame):
    return recipe.view.crop(frame, recipe.view.detect(frame).parts[0])


def make(folder):
    from random_cfm import random_cfm_recipe, write_point_mae
    from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

    from depthgate.agent.simulator import write_set
    from depthgate.models.runtimes import prime_cache

    write_set("cookie", folder / "parts", seed=7, train=3, validation=0, good=1, defects=0)
    write_point_mae(folder / "pretrain.pth")
    recipe = random_cfm_recipe(folder / "parts", "full", folder / "full.recipe")
    prime_cache(recipe, folder / "engines")
    check, crop = open_check(recipe.checks[0]), crop_of(recipe, frame_in(folder))
    xyz, present = check.points(crop)
    rgb = (check.picture(crop).T / np.float32(255) - np.float32(IMAGENET_DEFAULT_MEAN)) / np.float32(
        IMAGENET_DEFAULT_STD
    )
    np.savez(folder / "inputs.npz", rgb=rgb.T[None], xyz=(xyz * present[..., None]).transpose(2, 0, 1)[None])


def peer(folder):
    """anomalib's model, and its inputs."""
    import torch
    from anomalib.models.image.cfm.torch_model import CFMModel
    from random_cfm import random_vit

    torch.set_grad_enabled(False)
    with random_vit():
        model = CFMModel(pointmae_weights=folder / "pretrain.pth").eval()
    inputs = np.load(folder / "inputs.npz")
    return model, *(torch.tensor(inputs[name]).contiguous() for name in ("rgb", "xyz"))


def their_features(model, rgb, xyz):
    """Centres and tokens, and the features at each pixel."""
    import torch
    from anomalib.models.image.cfm import components

    interpolate, features, tokens = components.interpolating_points, model.feature_extractors, []

    def in_doubles(*tensors):  # it expands the squares, which in single precision misjudges which centres are nearest
        return interpolate(*(tensor.double() for tensor in tensors)).float()

    features.extractors.register_forward_hook(lambda _module, _inputs, outputs: tokens.extend(outputs[:3]))
    with (
        mock.patch.object(torch, "randint", return_value=torch.zeros(1).long()),  # its first centre is random
        mock.patch.object(components, "interpolating_points", in_doubles),
    ):
        shape = features.get_features_maps(rgb, xyz)[1]
    # anomalib smooths the colour features too, which the paper does not.
    return tokens, (torch.nn.functional.interpolate(tokens[0], rgb.shape[2:], mode="bilinear"), shape)


def their_errors(model, head, colour, shape):
    """With our mappings' weights."""
    for theirs, ours in ((model.xyz_to_rgb_mapper, head.to_colour), (model.rgb_to_xyz_mapper, head.to_shape)):
        for target, source in zip(theirs.parameters(), ours.parameters(), strict=True):
            target.copy_(source.reshape(target.shape))
    pairs = zip((colour, shape), model.map_features(colour, shape), strict=True)
    return [model.anomaly_map_generator.compute_distance(*pair)[0] for pair in pairs]


def parity(folder):
    """The largest difference in each of the things that both compute."""
    import torch

    from depthgate.calibration.methods.cfm.fit import batch_of
    from depthgate.models.methods.graphs import graph_of
    from depthgate.models.runtimes import open_engine

    model, rgb, xyz = peer(folder)
    recipe = Recipe.read(folder / "full.recipe")
    check, graph, crop = open_check(recipe.checks[0]), graph_of(recipe.checks[0]), crop_of(recipe, frame_in(folder))
    inputs = check.prepare(crop)
    picture, groups, centres, places, *blends = batch_of(*inputs)
    used = places[0, :, 2] > 0
    rows, columns = places[0, used, :2].long().T
    assert len(rows) == xyz[0].any(0).sum(), "every point is mapped"
    (colour, shape, their_centres), at_pixels = their_features(model, rgb, xyz)
    tokens = graph.extractor(picture, groups, centres, [12])[12]
    apart = {
        "centres": centres - their_centres,
        "ViT tokens": tokens[0] - colour.flatten(2).mT,
        "Point-MAE tokens": tokens[1] - shape.mT,
    }
    for name, direction, theirs in zip(("2D", "3D"), graph.head.directions(), at_pixels, strict=True):
        ours = torch.cat([seen for seen, _ in graph.head.features(tokens, blends, *direction)], 1)
        apart[f"{name} features at each point"] = ours[0, used] - theirs[0, :, rows, columns].T
    errors = open_engine(recipe, 0, "cpu", folder / "engines").run(tuple(array[None] for array in inputs))[0][0]
    for name, ours, theirs in zip(("2D", "3D"), errors, their_errors(model, graph.head, *at_pixels), strict=True):
        apart[f"{name} error at each point, by the engine"] = torch.tensor(ours)[used] - theirs[rows, columns]
    return {name: float(difference.abs().max()) for name, difference in apart.items()}


def cost(run, times):
    """The quickest of a few runs."""
    laps = []
    for _ in range(times):
        began = np.array([time.perf_counter(), time.process_time()])
        run()
        laps.append([time.perf_counter(), time.process_time()] - began)
    wall_s, cpu_s = np.min(laps, axis=0)
    return {"seconds": wall_s, "CPU seconds": cpu_s, "peak MB": peak_rss_mb()}


def depthgate(folder):
    inspector, frame = Inspector.open(folder / "full.recipe", "cpu", folder / "engines"), frame_in(folder)

    def run():
        assert inspector.inspect(frame)[0].checks, "the part is scored"

    return cost(run, 2)


def anomalib(folder):
    model, rgb, xyz = peer(folder)
    return cost(lambda: model(rgb, xyz), 2)


STEPS = {step.__name__: step for step in (make, parity, depthgate, anomalib)}


def apart(step, folder):
    command = [sys.executable, "-W", "ignore::FutureWarning", __file__, folder, "--step", step]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=("parity", "cost"))
    parser.add_argument("--step", choices=STEPS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        return print(json.dumps(STEPS[options.step](options.folder)))
    if not (options.folder / "inputs.npz").exists():
        apart("make", options.folder)
    if options.only != "parity":
        ours, theirs = apart("depthgate", options.folder), apart("anomalib", options.folder)
        for name, mine, other in zip(ours, ours.values(), theirs.values(), strict=True):
            print(f"{name:12} depthgate {mine:8.2f}   anomalib {other:8.2f}   {other / mine:.2f} times")
    if options.only != "cost":
        differences = apart("parity", options.folder)
        print(*(f"{name:40}{most:.1e}" for name, most in differences.items()), sep="\n")
        if not all(most <= TOLERANCE for most in differences.values()):
            sys.exit(f"A difference is over {TOLERANCE}")


if __name__ == "__main__":
    main()
