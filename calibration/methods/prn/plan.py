"""From a lesson's options to what will be trained, on what and for how long. What is wrong is refused here."""

import hashlib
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
from .made import Maker
from .method import DEFECT_KINDS
from .real import Marked, real_defects
from .textures import Textures
from .train import STEPS, Checkpoint

MIN_PARTS = 5
EPOCHS, BATCH = 40, 8
USUAL_PX = 80_000  # in a crop, of all its modalities
REUSE = 6  # times that each part of the pool is trained on
MAX_POOL = 2400  # parts of the usual size, which take 2 GB
MAX_PROTOTYPES, MEMORY = 12, 3072


@dataclass(frozen=True, eq=False)
class Plan:
    settings: Settings
    tokens: Array  # (rows, columns) bool: those on the part
    maker: Maker
    epochs: int
    share: float  # of the usual number of parts: large crops get fewer, and so take about as long
    checkpoint: Checkpoint

    @property
    def batch(self) -> int:
        return 2 * max(round(BATCH * self.share / 2), 1)

    @property
    def pool(self) -> int:
        return min(self.epochs * STEPS * self.batch // REUSE, round(MAX_POOL * self.share))


def plan_for(fit_input: FitInput) -> Plan:
    maker, outline = _maker_for(fit_input), fit_input.view.cutter.outline
    tokens = cv2.resize(outline.astype(np.float32), None, None, 1 / TOKEN, 1 / TOKEN, cv2.INTER_AREA) > 0.1
    settings, epochs = _settings_for(fit_input, int(tokens.sum())), fit_input.options.epochs or EPOCHS
    share = min(USUAL_PX / (outline.size * len(settings.modalities)), 1)
    folder, key = default_folder(), engine_key(_digest(fit_input, maker), settings, maker.ways, epochs)
    return Plan(settings, tokens, maker, epochs, share, Checkpoint(folder and folder / f"{key}.training"))


def _maker_for(fit_input: FitInput) -> Maker:
    without = fit_input.options.without
    if len(fit_input.crops) < MIN_PARTS:
        raise InputError(f"prn needs {MIN_PARTS} good parts, and found {len(fit_input.crops)}")
    textures, real = Textures.read(fit_input.options.textures), real_defects(fit_input)
    ways = [way for way in DEFECT_KINDS if way not in without and (way != "extended" or real.cut_outs)]
    if not ways and not real.wholes:
        raise InputError(f"--without {','.join(without)} leaves no defect to learn from; give some in train/<defect>")
    return Maker(fit_input.view, real, textures, ways)


def _settings_for(fit_input: FitInput, tokens: int) -> Settings:
    view, cutter, without = fit_input.view, fit_input.view.cutter, fit_input.options.without
    return Settings(
        blocks=BLOCKS[fit_input.options.size],
        size=cutter.size,
        colour=view.uses_colour,
        depth=view.uses_depth,
        top_mm=cutter.top_mm,
        noise=cutter.noise_mm / cutter.top_mm,
        tokens=tokens,
        prototypes=min(-(-len(fit_input.crops) // 10), MAX_PROTOTYPES) * ("prototypes" not in without),
        memory=MEMORY // (view.uses_colour + view.uses_depth) * ("memory" not in without),
        fusion="fusion" not in without,
        attention="attention" not in without,
    )


def _digest(fit_input: FitInput, maker: Maker) -> str:
    """Of every picture that training depends on."""
    parts: list[Crop | Marked] = [*fit_input.crops, *maker.real.wholes]
    pictures = [one for part in parts for one in (part.colour, part.shape)]
    digest = hashlib.sha256()
    for picture in (*pictures, *maker.real.tables().values(), *maker.textures.pictures):
        digest.update(b"" if picture is None else picture.tobytes())
    return digest.hexdigest()
