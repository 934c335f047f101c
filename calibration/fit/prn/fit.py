"""The order of a PRN fit: encode good parts, remember them, encode a pool of defects, train, and scale the scores."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import TypeVar, cast

import cv2
import numpy as np
import torch

from depthgate.models.arrays import Array
from depthgate.models.checks.crossmodal import BLOCKS, TOKEN
from depthgate.models.checks.prn import CELL, PrnCheck, Settings
from depthgate.models.crop import Crop
from depthgate.models.errors import InputError
from depthgate.models.networks.encoder import PRETRAINED
from depthgate.models.networks.prn import Evidence, Prn
from depthgate.models.networks.prn_features import RESNET, Encoded, Residuals
from depthgate.models.runtimes.cache import default_folder, engine_key

from ...view import evenly
from ..copies import turned_copies
from ..lesson import Fitted, Lesson
from ..training import one_thread_each, side_by_side
from .made import MOVES, WAYS, Maker
from .prototypes import fit_narrowing, remember
from .real import Marked, real_defects
from .textures import Textures
from .train import STEPS, Checkpoint, Sample, best_device, quickly, train

T = TypeVar("T")

MODULES = ("prototypes", "fusion", "attention", "memory")
LEAST_PARTS = 5
EPOCHS, BATCH = 60, 8
USUAL_PX = 80_000  # in a crop, of all its modalities; larger ones get smaller batches, and take about as long
REUSE = 6  # times that each part of the pool is trained on
MOST_POOL, MOST_REMEMBERED = 2400, 240  # parts of the usual size
MOST_PROTOTYPES, MEMORY = 12, 3072
LEAST_PEAK = {"logit": 1.0, "colour": 0.03, "shape": 0.03}  # a term that good parts never raise still needs a scale


class PrnFit:
    """One network is trained, and a third or more of the good parts are kept from it to set the threshold."""

    def __init__(self, lesson: Lesson) -> None:
        self._lesson, self._device, cutter = lesson, best_device(), lesson.view.cutter
        self._maker = _maker_for(lesson)
        chosen = cv2.resize(cutter.outline.astype(np.float32), None, None, 1 / TOKEN, 1 / TOKEN, cv2.INTER_AREA) > 0.1
        settings = _settings_for(lesson, int(chosen.sum()))
        self.check = PrnCheck(settings, np.ascontiguousarray(cutter.outline[::CELL, ::CELL]))
        self._share = min(USUAL_PX / (cutter.outline.size * len(settings.modalities)), 1)
        self._epochs, self._batch = lesson.options.epochs or EPOCHS, 2 * max(round(BATCH * self._share / 2), 1)
        torch.manual_seed(0)
        self._graph = Prn(settings).eval()
        try:
            with one_thread_each():
                self._graph.features.load_pretrained(torch.from_numpy(chosen))
        except (OSError, RuntimeError) as error:
            needs = f"timm/{PRETRAINED} and timm/{RESNET} from huggingface.co once"
            raise InputError(f"prn needs {needs}: {str(error).splitlines()[0]}") from None
        self._graph.features.to(self._device)
        self._good: list[tuple[int, Encoded]] = []  # each with the index of its crop
        self._notes = list(self._maker.real.notes)

    def unseen_scores(self, folds: Sequence[Array]) -> Array:
        """Every part is compared with prototypes of the other folds, in training too, as a new part will be."""
        crops, held = self._lesson.crops, 1 if len(folds) == 3 else 2
        fold_of = {int(index): number for number, fold in enumerate(folds) for index in fold}
        taught = sorted(index for index, number in fold_of.items() if number >= held)
        self._narrow(taught)
        self._encode_good(folds)
        others = [np.setdiff1d(np.arange(len(crops)), fold) for fold in folds]
        by_fold = self._each(self._remembered, others, "Finding prototypes")
        remembered = {index: by_fold[number] for index, number in fold_of.items()}
        self._maker = replace(self._maker, moves=self._harmless_moves(taught, remembered))
        count = min(self._epochs * STEPS * self._batch // REUSE, round(MOST_POOL * self._share))
        pool = self._each(partial(self._sample, taught, remembered), range(count), "Making defects")
        checkpoint = Checkpoint(None if (folder := default_folder()) is None else folder / f"{self._key()}.training")
        if done := train(self._graph.segmenter, pool, self._epochs, self._batch, checkpoint, self._lesson.progress):
            self._notes.append(f"Training was resumed after epoch {done} of {self._epochs}.")
        self._checkpoint, unseen = checkpoint, np.concatenate(folds[:held]).tolist()
        self._graph.to(self._device)
        outputs = self._each(lambda at: self._outputs(crops[at], remembered[at]), unseen, "Scoring unseen parts")
        self.check = replace(self.check, settings=replace(self.check.settings, scales=self._scales(outputs)))
        scores = np.full(len(crops), np.nan)
        scores[unseen] = [self.check.finish(own).score for own in outputs]
        return scores

    def final(self, kept: Array) -> Fitted:
        """The same network, with the prototypes of all the parts."""
        [self._graph.residuals] = self._each(self._remembered, [kept], "Final prototypes")
        self._checkpoint.remove()
        tables = {"on_part": self.check.on_part} | self._maker.real.tables()
        return Fitted(self.check, asdict(self.check.settings), self._graph.cpu(), tables, self._notes)

    def _each(self, job: Callable[..., T], things: Sequence[object], stage: str) -> list[T]:
        results: dict[int, T] = {}

        @torch.no_grad()
        def run(index: int) -> None:
            results[index] = job(things[index])

        side_by_side([partial(run, index) for index in range(len(things))], stage, self._lesson.progress)
        return [results[index] for index in range(len(things))]

    def _inputs(self, part: Crop | Marked) -> list[torch.Tensor]:
        crop = Crop(part.colour, part.shape, np.eye(3))
        return [torch.from_numpy(one)[None].to(self._device) for one in self.check.prepare(crop)]

    def _encoded(self, part: Crop | Marked, narrow: bool = True) -> Encoded:
        features, inputs = self._graph.features, self._inputs(part)
        pictures = features.pictures(*inputs)  # the relief is a small difference of blurs, and needs every bit
        with quickly(self._device):
            maps, tokens = features.encode(pictures)
        encoded = Encoded([one.float() for one in maps], tokens.float())
        return features.narrowed(encoded, pictures, inputs[-1]) if narrow else encoded

    def _made(self, taught: Sequence[int], number: int) -> tuple[Marked, int]:
        """A training part, the same whenever it is asked for, and the index of the good crop behind it."""
        rng, index, crops = np.random.default_rng(number), taught[number % len(taught)], self._lesson.crops
        return self._maker.make(rng, crops[index], crops[rng.choice(taught)]), index

    def _narrow(self, taught: Sequence[int]) -> None:
        numbers = range(max(round(min(self._epochs * 4, 48) * self._share), 8))
        wide = self._each(lambda at: self._encoded(self._made(taught, at)[0], False), numbers, "Choosing features")
        with one_thread_each():
            for scale, layer in enumerate(self._graph.features.narrow):
                fit_narrowing(cast(torch.nn.Conv2d, layer), [one.maps[scale] for one in wide])

    def _encode_good(self, folds: Sequence[Array]) -> None:
        """With turned copies, so that the prototypes of a part with no pose hold at any angle."""
        most = round(MOST_REMEMBERED * max(self._share, 0.5) / len(folds))
        picked = [int(index) for fold in folds for index in evenly(fold.tolist(), most)]
        crops = [self._lesson.crops[index] for index in picked]
        crops = [*crops, *turned_copies(self._lesson.view.cutter, crops)][: most * len(folds)]

        def halved(crop: Crop) -> Encoded:
            maps, tokens = self._encoded(crop)
            return Encoded([one.half().cpu() for one in maps], tokens.half().cpu())

        encoded = self._each(halved, crops, "Encoding parts")
        self._good = [(picked[at % len(picked)], one) for at, one in enumerate(encoded)]

    def _remembered(self, parts: Array) -> Residuals:
        good = [one for index, one in self._good if index in parts]
        return remember(self.check.settings, good).to(self._device)

    def _harmless_moves(self, taught: Sequence[int], remembered: dict[int, Residuals]) -> list[str]:
        """The moves after which good parts lie hardly farther from the prototypes, such as mirroring a plain sheet."""

        def strangeness(moves: Sequence[str]) -> Array:
            rng, means = np.random.default_rng(0), []
            for index in evenly(taught, 6):
                part = self._maker.moved(rng, Marked.good(self._lesson.crops[index]), moves)
                residuals, distances = remembered[index](self._encoded(part))
                means.append([float(one.mean()) for one in (*residuals, *distances)])
            return np.asarray(np.mean(means, axis=0))

        still, *moved = self._each(strangeness, [(), *((move,) for move in MOVES)], "Trying moves")
        self.ratios = {move: (own / still).round(2) for move, own in zip(MOVES, moved, strict=True)}
        harmless = [move for move, own in zip(MOVES, moved, strict=True) if len(own) and (own < 1.12 * still).all()]
        template = self._lesson.view.cutter.template
        return sorted({*harmless, *["turn"] * (template is not None and not template.turns)})

    def _sample(self, taught: Sequence[int], remembered: dict[int, Residuals], number: int) -> Sample:
        part, index = self._made(taught, number)
        evidence = self._graph.evidence(self._encoded(part), remembered[index])
        kept = ([one.to("cpu", torch.bfloat16, memory_format=torch.channels_last) for one in own] for own in evidence)
        rows, columns = self.check.settings.grid(0)
        mask = cv2.resize(part.mask, (2 * columns, 2 * rows), interpolation=cv2.INTER_AREA)
        return Evidence(*kept), torch.from_numpy(mask)[None, None].bfloat16()

    def _outputs(self, crop: Crop, remembered: Residuals) -> tuple[Array, ...]:
        evidence = self._graph.evidence(self._graph.features(*self._inputs(crop)), remembered)
        return tuple(one[0].cpu().numpy() for one in (self._graph.segmenter(evidence), *evidence.distances))

    def _scales(self, outputs: Sequence[tuple[Array, ...]]) -> dict[str, tuple[float, float]]:
        maps, scales = [self.check.term_maps(own) for own in outputs], {}
        for name in maps[0]:
            values = [own[name][self.check.on_part] for own in maps]
            level, peak = np.median([np.median(one) for one in values]), np.quantile([max(one) for one in values], 0.75)
            scales[name] = float(level), float(max(peak, level + LEAST_PEAK[name]))
        return scales

    def _key(self) -> str:
        """Of all that training depends on."""
        real, digest = self._maker.real, hashlib.sha256()
        pictures = [one for crop in (*self._lesson.crops, *real.wholes) for one in (crop.colour, crop.shape)]
        for picture in (*pictures, *real.tables().values(), *self._maker.textures.pictures):
            digest.update(b"" if picture is None else picture.tobytes())
        return engine_key(digest.hexdigest(), self.check.settings, self._maker.ways, self._epochs)


def _maker_for(lesson: Lesson) -> Maker:
    """Refuses what is wrong with the lesson, before anything slow."""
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
