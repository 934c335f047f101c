"""A cfm recipe on seeded random weights, which take the time and memory of real ones and say nothing of accuracy.

python benchmarks/random_cfm.py DATA SIZE OUT.recipe
"""

import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import timm
import torch

from depthgate.calibration.calibrate import Options, calibrate
from depthgate.calibration.datasets import read_samples
from depthgate.models.methods.cfm.point_mae import published_shapes


def write_point_mae(path, seed=0):
    """A checkpoint in the release's layout. No norm is the identity, so that a wrongly folded one would show."""
    random, tensors = torch.Generator().manual_seed(seed), {}
    for name, shape in published_shapes().items():
        noise = torch.randn(shape, generator=random)
        if len(shape) > 1:  # the layers that read metres are strong enough for millimetres to matter
            tensors[name] = noise * (100 if shape[1] == 3 else shape[1] ** -0.5)
        else:
            tensors[name] = (noise / 10).exp() if name.endswith(("weight", "var")) else noise / 10
    tensors |= {f"encoder.{half}_conv.1.num_batches_tracked": torch.tensor(1) for half in ("first", "second")}
    saved = {f"module.MAE_encoder.{name}": tensor for name, tensor in tensors.items()}
    saved |= {"module.mask_token": torch.zeros(1, 1, 384), "module.MAE_decoder.norm.weight": torch.ones(384)}
    torch.save({"base_model": saved, "epoch": 300, "metrics": {}}, path)
    return path


@contextmanager
def random_vit(seed=0):
    """timm makes seeded random weights where it would download real ones."""
    create = timm.create_model

    def made(*names, **options):
        torch.manual_seed(seed)
        return create(*names, **options | {"pretrained": False})

    with mock.patch.object(timm, "create_model", made):
        yield


def random_cfm_recipe(data_root, size, out_path, shots=3):
    """Writes and returns a recipe of ViT-B/8 and Point-MAE, fitted for one step on the first few good parts."""
    with tempfile.TemporaryDirectory() as folder, random_vit():
        weights = write_point_mae(Path(folder, "pretrain.pth"))
        options = Options(method="cfm", size=size, shots=shots, weights=str(weights), epochs=1)
        return calibrate(read_samples(Path(data_root)), options).recipe.write(out_path)


if __name__ == "__main__":
    print(*random_cfm_recipe(*sys.argv[1:]).made.summary, sep="\n")
