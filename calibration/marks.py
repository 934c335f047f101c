"""Made marks: defects of known kind and size, drawn into frames of good parts to prove that a recipe can see."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.camera.lens import Window
from depthgate.models.frame import Frame
from depthgate.models.geometry.parts import Part
from depthgate.models.view import View, patch_of

SPOT, DENT, MISSING_PIECE, COLOUR_SHIFT = KINDS = ("spot", "dent", "missing piece", "colour shift")
SHARES = (1 / 48, 1 / 24, 1 / 12, 1 / 6, 1 / 3)  # a mark's diameter, over the root of the inspected area
TRIES = 3  # of each kind and size, each on another part
SPOT_GAIN, SPOT_LEVELS = 0.5, 60  # a spot is half as bright, or on a dark place so many grey levels lighter
HUE_SHIFT = (0.3, 0.0, -0.3)  # of each channel
DENT_SIGMAS, DENT_SLOPE = 6, 0.25  # a dent is so many times the depth noise deep, or this share of its diameter


class Mark(NamedTuple):
    kind: str
    size: float  # its diameter in mm, or in pixels without depth


@dataclass(frozen=True, eq=False)
class MarkedFrame:
    mark: Mark
    source: int  # which of the given parts it was made on
    frame: Frame
    part: Part  # as it was found before it was marked


def marks_for(view: View) -> list[Mark]:
    """Every kind that this view can show, from the smallest size to the largest."""
    shows = {
        SPOT: view.uses_colour,
        DENT: view.uses_depth,
        MISSING_PIECE: view.scene.has_parts,
        COLOUR_SHIFT: view.uses_colour and view.cutter.usual_colour is not None and _has_hue(view.cutter.usual_colour),
    }
    side = float(view.cutter.outline.sum()) ** 0.5 * view.cutter.pixel
    return [Mark(kind, float(f"{share * side:.2g}")) for kind in KINDS if shows[kind] for share in SHARES]


def marked_frames(view: View, parts: Sequence[tuple[Frame, Part]], marks: Sequence[Mark]) -> Iterator[MarkedFrame]:
    """Each mark on TRIES of these parts. The same parts always get the same marks."""
    rng = np.random.default_rng(0)
    for source, (frame, part) in enumerate(parts):
        own = [mark for number, mark in enumerate(list(marks) * TRIES) if _dealt(number, marks, parts) == source]
        canvas = _Canvas.of(view, frame, part)
        for mark in own:
            yield MarkedFrame(mark, source, canvas.with_mark(mark, rng), part)


def _dealt(number: int, marks: Sequence[Mark], parts: Sequence[object]) -> int:
    """The part that gets a mark. The tries of one mark go to neighbouring parts, and so to different ones."""
    attempt, mark = divmod(number, len(marks))
    return (mark * TRIES + attempt) % len(parts)


def _has_hue(colour: Array) -> bool:
    """False for a monochrome camera."""
    return bool(np.ptp(colour, axis=2).any())


@dataclass(frozen=True, eq=False)
class _Canvas:
    """A frame with its depth registered, and where in it a part is inspected."""

    view: View
    frame: Frame
    window: Window  # around the part
    inset_px: Array  # over the window: how far each pixel lies inside the inspected material
    px_per_unit: float

    @classmethod
    def of(cls, view: View, frame: Frame, part: Part) -> "_Canvas":
        frame = view.conformed(frame)  # or a 16-bit picture's own values would replace the marked colour
        patch = patch_of(view, view.scene, frame, part, view.cutter, np.zeros(2))
        size = np.asarray(patch.height if patch.colour is None else patch.colour).shape[1::-1]
        to_window = view.crop(frame, part).to_frame[:2] - np.column_stack([np.zeros((2, 2)), patch.corner])
        material: Array = cv2.warpAffine(view.cutter.outline.view(np.uint8), to_window, size, flags=cv2.INTER_NEAREST)
        if patch.solid is not None and (material & patch.solid).any():
            material &= patch.solid
        framed = cv2.copyMakeBorder(material, 1, 1, 1, 1, cv2.BORDER_CONSTANT)
        inset_px = cv2.distanceTransform(framed, cv2.DIST_L2, 3)[1:-1, 1:-1]
        if view.uses_depth:
            frame = replace(frame, depth=frame.depth_mm(Window(0, 0, *frame.size)), depth_unit_mm=1.0, rig=None)
        return cls(view, frame, Window(*patch.corner, *size), inset_px, abs(np.linalg.det(patch.from_part)) ** 0.5)

    def with_mark(self, mark: Mark, rng: np.random.Generator) -> Frame:
        cover = self._cover(mark, rng)
        colour, depth = (
            None if picture is None else picture.copy() for picture in (self.frame.colour, self.frame.depth)
        )
        if colour is not None and mark.kind != DENT:
            pixels = colour[self.window.slices()]
            fill = np.clip(self._fill(mark.kind, pixels.astype(np.float32), cover), 0, 255)
            pixels[:] = np.rint(pixels + cover[..., None] * (fill - pixels))
        if depth is not None and self.view.uses_depth and mark.kind in (DENT, MISSING_PIECE):
            distances = depth[self.window.slices()]
            distances += self._loss_mm(mark, cover) * (distances > 0)
        return replace(self.frame, colour=colour, depth=depth)

    def _cover(self, mark: Mark, rng: np.random.Generator) -> Array:
        """A disc from 0 to 1 over the window, with a soft edge. A missing piece lies on the rim, the others inside."""
        radius_px = mark.size * self.px_per_unit / 2
        if mark.kind == MISSING_PIECE:
            places = (self.inset_px > 0) & (self.inset_px <= max(radius_px / 3, 1.5))
        else:
            places = self.inset_px >= min(1.2 * radius_px + 2, 0.8 * self.inset_px.max())
        row, column = np.unravel_index(rng.choice(np.flatnonzero(places)), places.shape)
        rows, columns = np.ogrid[: len(places), : places.shape[1]]
        inside_px = radius_px - np.hypot(rows - row, columns - column)
        edge_px = radius_px / 2 if mark.kind == DENT else 1.5
        cover = np.clip(inside_px / edge_px + 0.5, 0, 1).astype(np.float32)
        return np.asarray(cover if mark.kind == MISSING_PIECE else cover * (self.inset_px > 0))

    def _fill(self, kind: str, pixels: Array, cover: Array) -> Array:
        if kind == COLOUR_SHIFT:
            return np.asarray(pixels + np.maximum(pixels, SPOT_LEVELS) * np.array(HUE_SHIFT))
        if kind == SPOT:
            dark = np.average(pixels.mean(2), weights=cover) < 2 * SPOT_LEVELS * SPOT_GAIN
            return pixels + SPOT_LEVELS if dark else pixels * SPOT_GAIN
        beside = pixels[self.inset_px == 0]
        return np.asarray(np.median(beside if len(beside) else pixels.reshape(-1, 3), axis=0))

    def _loss_mm(self, mark: Mark, cover: Array) -> Array:
        """By how much each pixel comes to lie lower."""
        if mark.kind == DENT:
            deep_mm = max(DENT_SIGMAS * self.view.cutter.noise_mm, DENT_SLOPE * mark.size)
            return cover * min(deep_mm, 0.6 * self.view.cutter.top_mm)
        height_mm = np.nan_to_num(self.view.height_mm(self.frame, self.window))
        floor_mm = np.median(height_mm[self.inset_px == 0]) if (self.inset_px == 0).any() else 0
        return np.asarray(cv2.GaussianBlur(cover, (0, 0), 1) * np.maximum(height_mm - floor_mm, 0))
