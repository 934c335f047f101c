"""anomalib's models as their users deploy them: exported to OpenVINO, on whole colour frames of 256x256.

Only the compiled model is timed, on a finished tensor. STFPM is trained for fewer steps than anomalib's 100 epochs,
which take hours on a CPU. EfficientAD runs on untrained weights, which take as long, and has no accuracy here.
"""

import os
import time

os.environ["CI"] = "true"  # turns off OpenVINO's telemetry

import cv2
import numpy as np
import openvino
import torch
from anomalib.models.image.efficient_ad.torch_model import EfficientAdModel
from anomalib.models.image.padim.torch_model import PadimModel
from anomalib.models.image.patchcore.torch_model import PatchcoreModel
from anomalib.models.image.stfpm.loss import STFPMLoss
from anomalib.models.image.stfpm.torch_model import STFPMModel
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from depthgate.calibration.methods.training import coreset
from depthgate.models.runtimes.hardware import has_bfloat16

SIDE = 256
BANK_SHARE = 0.01  # anomalib's default of 0.1 is several times as slow
STFPM_STEPS, STFPM_BATCH = 250, 8


def tensor_of(frame):
    picture = cv2.resize(frame.colour, (SIDE, SIDE), interpolation=cv2.INTER_AREA) / 255
    standard = (picture - IMAGENET_DEFAULT_MEAN) / IMAGENET_DEFAULT_STD
    return np.ascontiguousarray(standard.transpose(2, 0, 1)[None], np.float32)


@torch.no_grad()
def shown(model, good):
    """The model, having stored the features of these frames."""
    model.train().feature_extractor.eval()
    for frame in good:
        model(torch.from_numpy(tensor_of(frame)))
    return model


def patchcore(good):
    """With a plain greedy coreset, as anomalib's own selection needs tens of gigabytes."""
    model = shown(PatchcoreModel(["layer2", "layer3"], backbone="wide_resnet50_2.tv_in1k"), good)
    features = torch.vstack(model.embedding_store)
    model.embedding_store.clear()
    model.memory_bank = features[coreset(features, round(BANK_SHARE * len(features)), width=128)]
    return model


def padim(good):
    model = shown(PadimModel(backbone="resnet18"), good)
    model.fit()
    return model


def stfpm(good):
    """With anomalib's loss and optimiser."""
    model = STFPMModel(["layer1", "layer2", "layer3"], backbone="resnet18").to(memory_format=torch.channels_last)
    pictures, loss = torch.from_numpy(np.concatenate([tensor_of(frame) for frame in good])), STFPMLoss()
    optimiser = torch.optim.SGD(model.student_model.parameters(), lr=0.4, momentum=0.9, weight_decay=0.001)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STFPM_STEPS)
    model.train().teacher_model.eval()
    for _ in range(STFPM_STEPS):
        batch = pictures[torch.randint(len(pictures), (STFPM_BATCH,))].contiguous(memory_format=torch.channels_last)
        with torch.autocast("cpu", enabled=has_bfloat16()):
            features = model(batch)
        optimiser.zero_grad()
        loss(*({name: layer.float() for name, layer in layers.items()} for layers in features)).backward()
        optimiser.step()
        schedule.step()
    return model


TRAINED = {"STFPM": stfpm, "PaDiM": padim, "PatchCore": patchcore}
UNTRAINED = {"EfficientAD-S": lambda _: EfficientAdModel(teacher_out_channels=384)}


class ScoreAndMap(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, picture):
        result = self.model(picture)
        return result.pred_score, result.anomaly_map


def export(name, good, path):
    torch.manual_seed(0)
    model = ScoreAndMap((TRAINED | UNTRAINED)[name](good)).eval()
    example = torch.from_numpy(tensor_of(good[0]))
    converted = openvino.convert_model(model, example_input=example, input=[list(example.shape)])
    openvino.save_model(converted, path, compress_to_fp16=False)


class Deployed:
    def __init__(self, path):
        self._request = openvino.compile_model(path, "CPU", {"PERFORMANCE_HINT": "LATENCY"}).create_infer_request()

    def run(self, frame):
        """The score, and the milliseconds that it took."""
        tensor = tensor_of(frame)
        began_s = time.perf_counter()
        score = float(self._request.infer([tensor])[0].ravel()[0])
        return score, (time.perf_counter() - began_s) * 1000
