"""The real defects: cut out of their frames, kept in the recipe, and taken over from the recipe before."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.geometry.crop import Crop
from depthgate.models.geometry.pose import BACKWARDS, rigid
from depthgate.models.inspector import nothing_whole
from depthgate.models.view import View

from ...progress import counted
from ...samples import Case
from ..fit import FitInput

MARGIN = 12  # pixels of sound material around a cut-out, by which it is matched to a new place
MAX_NAMED = 10


@dataclass(frozen=True, eq=False)
class Marked:
    """A crop or a piece of one, and where it is defective."""

    colour: Array | None
    shape: Array | None
    mask: Array  # (H, W) float32, from 0 to 1

    @classmethod
    def good(cls, crop: Crop) -> "Marked":
        picture = crop.colour if crop.colour is not None else np.asarray(crop.shape)
        return cls(crop.colour, crop.shape, np.zeros(picture.shape[:2], np.float32))

    @property
    def size(self) -> tuple[int, int]:
        return self.mask.shape[1], self.mask.shape[0]

    def warped(self, to_self: Array, size: tuple[int, int]) -> "Marked":
        """Colour is sampled cubically, or the network would learn to tell what was moved by its blur."""

        def warp(picture: Array, flags: int, border: int = cv2.BORDER_REFLECT) -> Array:
            return cv2.warpAffine(picture, to_self[:2], size, flags=flags, borderMode=border)

        colour = None if self.colour is None else warp(self.colour, cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)
        shape = None if self.shape is None else warp(self.shape, BACKWARDS)
        return Marked(colour, shape, warp(self.mask, BACKWARDS))

    def window(self, x: int, y: int, width: int, height: int) -> "Marked":
        """It shares its pixels with the whole."""
        area = np.s_[y : y + height, x : x + width]
        colour, shape = (None if one is None else one[area] for one in (self.colour, self.shape))
        return Marked(colour, shape, self.mask[area])


@dataclass(frozen=True, eq=False)
class CutOut:
    piece: Marked
    to_part: Array  # (3, 3), from its pixels to the view's lengths around the part's centre, which outlast a crop
    source: str  # a digest of its frame

    @classmethod
    def of(cls, whole: Marked, pixel: float, source: str) -> "CutOut":
        x, y, width, height = cv2.boundingRect((whole.mask > 0).view(np.uint8))
        left, top = max(x - MARGIN, 0), max(y - MARGIN, 0)
        piece = whole.window(left, top, x + width + MARGIN - left, y + height + MARGIN - top)
        corner = np.subtract((left, top), np.subtract(whole.size, 1) / 2)
        return cls(piece, np.diag([pixel, pixel, 1]) @ rigid(0, *corner), source)


@dataclass(frozen=True)
class RealDefects:
    cut_outs: list[CutOut] = field(default_factory=list)
    wholes: list[Marked] = field(default_factory=list)  # crops that are sound but for their marks
    notes: list[str] = field(default_factory=list)

    def tables(self) -> dict[str, Array]:
        return {
            f"defect/{index}/{one.source}/{name}": np.ascontiguousarray(array)
            for index, one in enumerate(self.cut_outs)
            for name, array in (vars(one.piece) | {"to_part": one.to_part}).items()
            if array is not None
        }


def real_defects(fit_input: FitInput) -> RealDefects:
    """Those of the lesson's bad frames, and those of its earlier check that no frame gives again."""
    view, real, left_out, seen = fit_input.view, RealDefects(), [], set()
    for case in counted(fit_input.bad, "Cutting out defects", fit_input.progress) if fit_input.bad else ():
        source = _digest(case.frame.colour if case.frame.colour is not None else case.frame.depth)
        if (source, marks := _digest(case.mask)) in seen:  # two marked parts of one frame come as two cases
            continue
        seen.add((source, marks))
        found, why = _marked_parts(view, case)
        real.cut_outs.extend(CutOut.of(whole, view.cutter.pixel, source) for whole, _ in found)
        real.wholes.extend(whole for whole, within_limits in found if within_limits)
        left_out += [] if found else [f"Left out the defect in {case.frame.origin}: {why}."]
    given = {one.source for one in real.cut_outs}
    kept = [one for one in _stored(fit_input.earlier.tables if fit_input.earlier else {}) if one.source not in given]
    usable = [one for one in kept if _suits(one.piece, view)]
    real.cut_outs.extend(usable)
    real.notes.append(_in_words(len(given), len({one.source for one in usable})))
    real.notes.extend(left_out[:MAX_NAMED])
    if len(left_out) > MAX_NAMED:
        real.notes.append(f"Left out {len(left_out) - MAX_NAMED} more defects.")
    if len(usable) < len(kept):
        real.notes.append(f"Left out {len(kept) - len(usable)} earlier defects, seen with or without depth or colour.")
    if fit_input.bad and not (real.cut_outs or fit_input.earlier):  # marks from an old camera must not stop a renewal
        raise InputError(f"none of the {len(fit_input.bad)} bad frames can be learned from. {left_out[0]}")
    return real


def _in_words(given: int, kept: int) -> str:
    if not given + kept:
        return "Learned from made defects alone. Real ones, in train/<defect> with masks, make it sharper."
    earlier = f", {kept} of them kept from the earlier recipe" if kept else ""
    return f"Learned from real defects in {given + kept} frame{'s' * (given + kept > 1)}{earlier}."


def _marked_parts(view: View, case: Case) -> tuple[Sequence[tuple[Marked, bool]], str]:
    """Each crop that the mask touches and whether its part keeps the gross limits; and why, should there be none."""
    if why := view.mismatch(case.frame):
        return (), why
    if case.mask is None or not case.mask.any():
        return (), "it has no mask" if case.mask is None else "its mask is empty"
    detections, found = view.detect(case.frame), []
    parts = [part for part in detections.parts if part.whole]
    if not parts:
        return (), (detections.trouble or nothing_whole(detections)).detail
    for part in parts:
        crop = view.crop(case.frame, part)
        # Blurred as much as it is shrunk, so that a thin mark is not lost between the samples.
        shrink = max(round(float(np.hypot(*crop.to_frame[:2, 0]))), 1) | 1
        soft = cv2.blur(case.mask.astype(np.float32), (shrink, shrink))
        mask = cv2.warpAffine(soft, crop.to_frame[:2], view.cutter.size, flags=BACKWARDS) * view.cutter.outline
        if mask.max() > 0.01:
            found.append((Marked(crop.colour, crop.shape, mask / mask.max()), not view.flaw(part, crop)))
    return found, "its mask lies on nothing that is inspected"


def _digest(pixels: Array | None) -> str:
    return hashlib.sha256(b"" if pixels is None else pixels.tobytes()).hexdigest()[:16]


def _stored(tables: dict[str, Array]) -> Iterator[CutOut]:
    for stem in (key.removesuffix("/mask") for key in tables if key.endswith("/mask")):
        piece = Marked(tables.get(f"{stem}/colour"), tables.get(f"{stem}/shape"), tables[f"{stem}/mask"])
        yield CutOut(piece, tables[f"{stem}/to_part"], stem.rpartition("/")[2])


def _suits(piece: Marked, view: View) -> bool:
    """Depth decides whether lengths are millimetres or pixels, and a mark may show in one modality alone."""
    return (piece.colour is not None, piece.shape is not None) == (view.uses_colour, view.uses_depth)
