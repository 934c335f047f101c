"""From a lesson's options to what will be trained, on what and for how long. What is wrong is refused here."""

import hashlib
from dataclasses import dataclass

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.checks.crossmodal import BLOCKS, TOKEN
from depthgate.models.checks.prn import Settings
from depthgate.models.crop import Crop
from depthgate.models.errors import InputError
from depthgate.models.runtimes.cache import default_folder, engine_key

from ..lesson import Lesson
from .made import WAYS, Maker
from .real import Marked, real_defects
from .textures import Textures
from .train import STEPS, Checkpoint

MODULES = ("prototypes", "fusion", "attention", "memory")
LEAST_PARTS = 5
EPOCHS, BATCH = 40, 8
USUAL_PX = 80_000  # in a crop, of all its modalities
REUSE = 6  # times that each part of the pool is trained on
MOST_POOL = 2400  # parts of the usual size, which take 2 GB
MOST_PROTOTYPES, MEMORY = 12, 3072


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
        return min(self.epochs * STEPS * self.batch // REUSE, round(MOST_POOL * self.share))


def plan_for(lesson: Lesson) -> Plan:
    maker, outline = _maker_for(lesson), lesson.view.cutter.outline
    tokens = cv2.resize(outline.astype(np.float32), None, None, 1 / TOKEN, 1 / TOKEN, cv2.INTER_AREA) > 0.1
    settings, epochs = _settings_for(lesson, int(tokens.sum())), lesson.options.epochs or EPOCHS
    share = min(USUAL_PX / (outline.size * len(settings.modalities)), 1)
    folder, key = default_folder(), engine_key(_digest(lesson, maker), settings, maker.ways, epochs)
    return Plan(settings, tokens, maker, epochs, share, Checkpoint(folder and folder / f"{key}.training"))


def _maker_for(lesson: Lesson) -> Maker:
    without, known = lesson.options.without, (*MODULES, *WAYS)
    if unknown := [name for name in without if name not in known]:
        raise InputError(f"--without {unknown[0]}: prn can do without {', '.join(known)}")
    if len(lesson.crops) < LEAST_PARTS:
        raise InputError(f"prn needs {LEAST_PARTS} good parts, and found {len(lesson.crops)}")
    textures, real = Textures.read(lesson.options.textures), real_defects(lesson)
    ways = [way for way in WAYS if way not in without and (way != "extended" or real.cut_outs)]
    if not ways and not real.wholes:
        raise InputError(f"--without {','.join(without)} leaves no defect to learn from; give some in train/<defect>")
    return Maker(lesson.view, real, textures, ways)


def _settings_for(lesson: Lesson, tokens: int) -> Settings:
    view, cutter, without = lesson.view, lesson.view.cutter, lesson.options.without
    return Settings(
        blocks=BLOCKS[lesson.options.size],
        size=cutter.size,
        colour=view.uses_colour,
        depth=view.uses_depth,
        top_mm=cutter.top_mm,
        noise=cutter.noise_mm / cutter.top_mm,
        tokens=tokens,
        prototypes=min(-(-len(lesson.crops) // 10), MOST_PROTOTYPES) * ("prototypes" not in without),
        memory=MEMORY // (view.uses_colour + view.uses_depth) * ("memory" not in without),
        fusion="fusion" not in without,
        attention="attention" not in without,
    )


def _digest(lesson: Lesson, maker: Maker) -> str:
    """Of every picture that training depends on."""
    parts: list[Crop | Marked] = [*lesson.crops, *maker.real.wholes]
    pictures = [one for part in parts for one in (part.colour, part.shape)]
    digest = hashlib.sha256()
    for picture in (*pictures, *maker.real.tables().values(), *maker.textures.pictures):
        digest.update(b"" if picture is None else picture.tobytes())
    return digest.hexdigest()
