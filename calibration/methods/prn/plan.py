"""What a PRN fit will train, on what and for how long. Input that cannot be trained on is refused here."""

import hashlib
import math
from dataclasses import dataclass

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.geometry.crop import Crop
from depthgate.models.methods.pictures import BLOCKS, TOKEN
from depthgate.models.methods.prn.check import Settings
from depthgate.models.runtimes.cache import default_folder, engine_key

from ..fit import FitInput
from .method import DEFECT_KINDS
from .real import MaskedCrop, real_defects
from .synthetic import DefectSynthesiser
from .textures import Textures
from .training import EPOCH_STEPS, Checkpoint

MIN_PARTS = 5  # fewer leave none to keep back for the threshold
EPOCHS, BATCH = 40, 8
USUAL_CROP_PX = 80_000  # of all its modalities together
POOL_REUSE = 6  # times that each part of the pool is trained on
MAX_POOL = 2400  # parts of the usual size, which take 2 GB
CROPS_PER_PROTOTYPE, MAX_PROTOTYPES = 10, 12  # the paper keeps a tenth as many prototypes as parts
MEMORY_TOKENS = 3072  # of all modalities together
MIN_TOKEN_SHARE = 0.1  # of a token that lies on the part, for it to be encoded


@dataclass(frozen=True, eq=False)
class TrainingPlan:
    settings: Settings
    tokens: Array  # (rows, columns) bool: those on the part
    synthesiser: DefectSynthesiser
    epochs: int
    share: float  # of the usual number of parts: large crops get fewer, and so take about as long
    checkpoint: Checkpoint

    @property
    def batch(self) -> int:
        """Even, as two threads share it."""
        return 2 * max(round(BATCH * self.share / 2), 1)

    @property
    def pool(self) -> int:
        """How many training parts are made and encoded."""
        return min(self.epochs * EPOCH_STEPS * self.batch // POOL_REUSE, round(MAX_POOL * self.share))


def plan_for(fit_input: FitInput) -> TrainingPlan:
    if len(fit_input.crops) < MIN_PARTS:
        raise InputError(f"prn needs {MIN_PARTS} good parts, and found {len(fit_input.crops)}")
    synthesiser = _synthesiser_for(fit_input)
    outline = fit_input.view.cutter.outline
    token_shares = cv2.resize(outline.astype(np.float32), None, None, 1 / TOKEN, 1 / TOKEN, cv2.INTER_AREA)
    tokens = token_shares > MIN_TOKEN_SHARE
    settings = _settings_for(fit_input, int(tokens.sum()))
    epochs = fit_input.options.epochs or EPOCHS
    share = min(USUAL_CROP_PX / (outline.size * len(settings.modalities)), 1)
    key = engine_key(_digest(fit_input, synthesiser), settings, synthesiser.kinds, epochs)
    folder = default_folder()
    checkpoint = Checkpoint(folder / f"{key}.training" if folder else None)
    return TrainingPlan(settings, tokens, synthesiser, epochs, share, checkpoint)


def _synthesiser_for(fit_input: FitInput) -> DefectSynthesiser:
    without = fit_input.options.without
    textures = Textures.read(fit_input.options.textures)
    real = real_defects(fit_input)
    kinds = [kind for kind in DEFECT_KINDS if kind not in without and (kind != "extended" or real.cut_outs)]
    if not kinds and not real.bad_crops:
        raise InputError(f"--without {','.join(without)} leaves no defect to learn from; give some in train/<defect>")
    return DefectSynthesiser(fit_input.view, real, textures, kinds)


def _settings_for(fit_input: FitInput, tokens: int) -> Settings:
    view, cutter, without = fit_input.view, fit_input.view.cutter, fit_input.options.without
    prototypes = min(math.ceil(len(fit_input.crops) / CROPS_PER_PROTOTYPE), MAX_PROTOTYPES)
    modalities = 2 if view.uses_colour and view.uses_depth else 1
    return Settings(
        blocks=BLOCKS[fit_input.options.size],
        size=cutter.size,
        colour=view.uses_colour,
        depth=view.uses_depth,
        top_mm=cutter.top_mm,
        noise=cutter.noise_mm / cutter.top_mm,
        tokens=tokens,
        prototypes=0 if "prototypes" in without else prototypes,
        memory=0 if "memory" in without else MEMORY_TOKENS // modalities,
        fusion="fusion" not in without,
        attention="attention" not in without,
    )


def _digest(fit_input: FitInput, synthesiser: DefectSynthesiser) -> str:
    """Of every picture that training depends on."""
    parts: list[Crop | MaskedCrop] = [*fit_input.crops, *synthesiser.real.bad_crops]
    pictures = [picture for part in parts for picture in (part.colour, part.shape) if picture is not None]
    digest = hashlib.sha256()
    for picture in (*pictures, *synthesiser.real.tables().values(), *synthesiser.textures.pictures):
        digest.update(picture.tobytes())
    return digest.hexdigest()
