"""What a PRN fit will train, on what and for how long. Input that cannot be trained on is refused here."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from depthgate.models.errors import InputError
from depthgate.models.geometry.crop import Crop
from depthgate.models.methods.crossmodal.check import Settings as DetectorSettings
from depthgate.models.methods.prn.check import Settings
from depthgate.models.runtimes.cache import default_folder, engine_key

from ..fit import FitInput
from .method import DEFECT_KINDS
from .real import MaskedCrop, RealDefects
from .synthetic import DefectSynthesiser
from .textures import Textures
from .training import EPOCH_STEPS, Checkpoint

MIN_PARTS = 5  # fewer leave none to keep back for the threshold
EPOCHS, BATCH = 40, 8
USUAL_CROP_PX = 80_000  # of all its modalities together
POOL_REUSE = 6  # times that each part of the pool is trained on
MAX_POOL = 2400  # parts of the usual size, which take 2 GB
CROPS_PER_PROTOTYPE, MAX_PROTOTYPES = 10, 12  # the paper keeps a tenth as many prototypes as parts


@dataclass(frozen=True, eq=False)
class TrainingPlan:
    settings: Settings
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


def refuse_unfit(fit_input: FitInput) -> None:
    """What can be told before anything is fitted."""
    if len(fit_input.crops) < MIN_PARTS:
        raise InputError(f"prn needs {MIN_PARTS} good parts, and found {len(fit_input.crops)}")
    if not fit_input.bad and not fit_input.earlier:
        _kinds_to_make(fit_input.options.without, RealDefects())


def plan_for(fit_input: FitInput, detector: DetectorSettings, real: RealDefects, textures: Textures) -> TrainingPlan:
    synthesiser = DefectSynthesiser(fit_input.view, real, textures, _kinds_to_make(fit_input.options.without, real))
    settings = _settings_for(fit_input, detector)
    epochs = fit_input.options.epochs or EPOCHS
    share = min(USUAL_CROP_PX / (fit_input.view.cutter.outline.size * len(settings.modalities)), 1)
    key = engine_key(_digest(fit_input, synthesiser), settings, synthesiser.kinds, epochs)
    folder = default_folder()
    checkpoint = Checkpoint(folder / f"{key}.training" if folder else None)
    return TrainingPlan(settings, synthesiser, epochs, share, checkpoint)


def _kinds_to_make(without: Sequence[str], real: RealDefects) -> list[str]:
    kinds = [kind for kind in DEFECT_KINDS if kind not in without and (kind != "extended" or real.cut_outs)]
    if not kinds and not real.bad_crops:
        raise InputError(f"--without {','.join(without)} leaves no defect to learn from; give some in train/<defect>")
    return kinds


def _settings_for(fit_input: FitInput, detector: DetectorSettings) -> Settings:
    without = fit_input.options.without
    prototypes = min(math.ceil(len(fit_input.crops) / CROPS_PER_PROTOTYPE), MAX_PROTOTYPES)
    return Settings(
        blocks=detector.blocks,
        size=detector.size,
        colour=detector.colour,
        depth=detector.depth,
        top_mm=detector.top_mm,
        noise=detector.noise,
        tokens=detector.tokens,
        prototypes=0 if "prototypes" in without else prototypes,
        memory=0,
        fusion="fusion" not in without,
        attention="attention" not in without,
        detector=asdict(detector),
        detector_terms="memory" not in without,
    )


def _digest(fit_input: FitInput, synthesiser: DefectSynthesiser) -> str:
    """Of every picture that training depends on."""
    parts: list[Crop | MaskedCrop] = [*fit_input.crops, *synthesiser.real.bad_crops]
    pictures = [picture for part in parts for picture in (part.colour, part.shape) if picture is not None]
    digest = hashlib.sha256()
    for picture in (*pictures, *synthesiser.real.tables().values(), *synthesiser.textures.pictures):
        digest.update(picture.tobytes())
    return digest.hexdigest()
