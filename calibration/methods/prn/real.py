"""The real defects: cut out of their frames, kept in the recipe, and taken over from the recipe before."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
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
from ...taught import digest_of
from ..fit import FitInput

MARGIN_PX = 12  # of sound material around a cut-out, by which it is matched to a new place
MAX_NAMED = 10  # frames that the summary names as left out
MIN_MASK = 0.01  # a fainter mask only grazes the crop

Outline = Callable[[Sequence[Crop]], Sequence[Array]]  # from the crops of a frame with no mask to a mask for each


@dataclass(frozen=True, eq=False)
class MaskedCrop:
    """A crop or a piece of one, and where it is defective."""

    colour: Array | None
    shape: Array | None
    mask: Array  # (H, W) float32, from 0 to 1

    @classmethod
    def good(cls, crop: Crop) -> "MaskedCrop":
        picture = crop.colour if crop.colour is not None else np.asarray(crop.shape)
        return cls(crop.colour, crop.shape, np.zeros(picture.shape[:2], np.float32))

    @property
    def size(self) -> tuple[int, int]:
        return self.mask.shape[1], self.mask.shape[0]

    def warped(self, to_self: Array, size: tuple[int, int]) -> "MaskedCrop":
        """Colour is sampled cubically, or the network would learn to tell what was moved by its blur."""

        def warp(picture: Array, flags: int) -> Array:
            return cv2.warpAffine(picture, to_self[:2], size, flags=flags, borderMode=cv2.BORDER_REFLECT)

        colour = None if self.colour is None else warp(self.colour, cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)
        shape = None if self.shape is None else warp(self.shape, BACKWARDS)
        return MaskedCrop(colour, shape, warp(self.mask, BACKWARDS))

    def window(self, x: int, y: int, width: int, height: int) -> "MaskedCrop":
        """It shares its pixels with the whole."""
        area = np.s_[y : y + height, x : x + width]
        colour, shape = (None if picture is None else picture[area] for picture in (self.colour, self.shape))
        return MaskedCrop(colour, shape, self.mask[area])


@dataclass(frozen=True, eq=False)
class CutOut:
    piece: MaskedCrop
    to_part: Array  # (3, 3), from its pixels to mm or frame pixels from the part's centre, so that it fits any crop
    source: str  # a digest of its frame
    is_outlined: bool = False  # in this fit, by the default detector

    @classmethod
    def of(cls, whole: MaskedCrop, pixel: float, source: str, is_outlined: bool = False) -> "CutOut":
        x, y, width, height = cv2.boundingRect((whole.mask > 0).view(np.uint8))
        left, top = max(x - MARGIN_PX, 0), max(y - MARGIN_PX, 0)
        piece = whole.window(left, top, x + width + MARGIN_PX - left, y + height + MARGIN_PX - top)
        corner = np.subtract((left, top), np.subtract(whole.size, 1) / 2)
        return cls(piece, np.diag([pixel, pixel, 1]) @ rigid(0, *corner), source, is_outlined)


@dataclass(frozen=True)
class RealDefects:
    cut_outs: list[CutOut] = field(default_factory=list)
    bad_crops: list[MaskedCrop] = field(default_factory=list)  # crops that are sound but for their marks
    notes: list[str] = field(default_factory=list)

    def tables(self) -> dict[str, Array]:
        """The cut-outs, as the recipe stores them for a later fit."""
        tables = {}
        for index, cut_out in enumerate(self.cut_outs):
            piece = cut_out.piece
            arrays = {"colour": piece.colour, "shape": piece.shape, "mask": piece.mask, "to_part": cut_out.to_part}
            for name, array in arrays.items():
                if array is not None:
                    tables[f"defect/{index}/{cut_out.source}/{name}"] = np.ascontiguousarray(array)
        return tables


def real_defects(fit_input: FitInput, outline: Outline) -> RealDefects:
    """Those of the bad frames, and those of the earlier check that no frame gives again."""
    new, bad_crops, left_out = _of_bad_frames(fit_input, outline)
    new_sources = {cut_out.source for cut_out in new}
    stored = _stored(fit_input.earlier.tables) if fit_input.earlier else ()
    earlier = [cut_out for cut_out in stored if cut_out.source not in new_sources]
    kept = [cut_out for cut_out in earlier if _suits(cut_out.piece, fit_input.view)]
    if fit_input.bad and not new and not fit_input.earlier:  # marks from an old camera must not stop a renewal
        raise InputError(f"none of the {len(fit_input.bad)} bad frames can be learned from. {left_out[0]}")

    notes = [_in_words(len(new_sources), len({cut_out.source for cut_out in kept}))]
    if outlined := sum(cut_out.is_outlined for cut_out in new):
        had = "1 frame had" if outlined == 1 else f"{outlined} frames had"
        notes.append(f"{had} no mask, so the default detector outlined the defect. Masks teach faint ones better.")
    notes += left_out[:MAX_NAMED]
    if len(left_out) > MAX_NAMED:
        notes.append(f"Left out {len(left_out) - MAX_NAMED} more defects.")
    if len(kept) < len(earlier):
        notes.append(f"Left out {len(earlier) - len(kept)} earlier defects, seen with or without depth or colour.")
    return RealDefects(new + kept, bad_crops, notes)


def _of_bad_frames(fit_input: FitInput, outline: Outline) -> tuple[list[CutOut], list[MaskedCrop], list[str]]:
    """The cut-outs, the crops of parts that keep the gross limits, and a sentence for each frame that gave none."""
    view = fit_input.view
    cut_outs, bad_crops, left_out = [], [], []
    seen = set()
    for case in counted(fit_input.bad, "Cutting out defects", fit_input.progress) if fit_input.bad else ():
        source = digest_of(case.frame)
        key = source, _digest(case.mask)  # two marked parts of one frame come as two cases
        if key in seen:
            continue
        seen.add(key)
        found, why = _masked_crops(view, case, outline)
        for crop, within_limits in found:
            cut_outs.append(CutOut.of(crop, view.cutter.pixel, source, is_outlined=case.mask is None))
            if within_limits:
                bad_crops.append(crop)
        if not found:
            left_out.append(f"Left out the defect in {case.frame.origin}: {why}.")
    return cut_outs, bad_crops, left_out


def _in_words(new_frames: int, kept_frames: int) -> str:
    total = new_frames + kept_frames
    if not total:
        return "Learned from made defects alone. Real ones, in train/<defect>, make it sharper."
    frames = "1 frame" if total == 1 else f"{total} frames"
    earlier = f", {kept_frames} of them kept from the earlier recipe" if kept_frames else ""
    return f"Learned from real defects in {frames}{earlier}."


def _masked_crops(view: View, case: Case, outline: Outline) -> tuple[Sequence[tuple[MaskedCrop, bool]], str]:
    """Each crop that the mask touches, with whether its part keeps the gross limits. Also the reason if none does."""
    if why := view.mismatch(case.frame):
        return (), why
    if case.mask is not None and not case.mask.any():
        return (), "its mask is empty"
    detections = view.detect(case.frame)
    parts = [part for part in detections.parts if part.whole]
    if not parts:
        return (), (detections.trouble or nothing_whole(detections)).detail
    crops = [view.crop(case.frame, part) for part in parts]
    if case.mask is None:
        masks, why = outline(crops), "it has no mask, and nothing on it stands out from good parts"
    else:
        masks, why = (
            [_mask_in_crop(case.mask, crop, view) for crop in crops],
            "its mask lies on nothing that is inspected",
        )
    found = []
    for part, crop, mask in zip(parts, crops, masks, strict=True):
        if mask.max() > MIN_MASK:
            found.append((MaskedCrop(crop.colour, crop.shape, mask / mask.max()), not view.flaw(part, crop)))
    return found, why


def _mask_in_crop(mask: Array, crop: Crop, view: View) -> Array:
    """Blurred as much as it is shrunk, so that a thin mark is not lost between the samples."""
    shrink = max(round(float(np.hypot(*crop.to_frame[:2, 0]))), 1)
    odd_side = shrink | 1
    soft = cv2.blur(mask.astype(np.float32), (odd_side, odd_side))
    return np.asarray(cv2.warpAffine(soft, crop.to_frame[:2], view.cutter.size, flags=BACKWARDS) * view.cutter.outline)


def _digest(pixels: Array | None) -> str:
    return hashlib.sha256(b"" if pixels is None else pixels.tobytes()).hexdigest()[:16]


def _stored(tables: dict[str, Array]) -> Iterator[CutOut]:
    for stem in (key.removesuffix("/mask") for key in tables if key.endswith("/mask")):
        piece = MaskedCrop(tables.get(f"{stem}/colour"), tables.get(f"{stem}/shape"), tables[f"{stem}/mask"])
        yield CutOut(piece, tables[f"{stem}/to_part"], stem.rpartition("/")[2])


def _suits(piece: MaskedCrop, view: View) -> bool:
    """It must have the view's modalities: depth sets the unit of length, and a mark may show in only one."""
    return (piece.colour is not None, piece.shape is not None) == (view.uses_colour, view.uses_depth)
