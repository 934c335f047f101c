"""Finding parts on a belt: whatever stands out from the empty belt, by height or, for flat parts, by colour."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal, cast

import cv2
import numpy as np

from ..arrays import Array, Stored
from ..geometry.crop import Colours, Patch
from ..geometry.optics import CoarseGrid, Optics
from ..geometry.parts import Part
from ..verdict import Finding
from .cleats import Cleats, remove_cleats
from .flutter import sag_of
from .ground import DARK_LEVEL, Ground, largest_channel
from .isolation import isolate_flat, isolate_raised, level_to_belt, paint_out_neighbours
from .marks import new_mark
from .masks import square
from .outlines import measure_outline
from .scene import Survey

MIN_PART_SHARE = 0.1  # of a usual part's area; anything smaller is not measured as a part
MIN_PART_CELLS = 4  # fewer are noise, however small the parts are
BLIND_SHARE = 0.25  # of a part's side: a patch without depth that is this wide may be a black part
CLEAT_SLIVER = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))  # what this does not fit into is no part
FLICKER_RANGE = (0.85, 1.15)  # of the light, for a recipe that has no `ground`


@dataclass(frozen=True, eq=False)
class Belt:
    """The empty belt, on the coarse grid."""

    by: Literal["height", "colour"]
    empty: Stored  # (h, w) mm, which holds the depth sensor's own warp; or (h, w, 3) colour
    clear: Stored  # (h, w) bool: not a fixture, nor off the belt, nor always without depth
    contrast: float  # mm or grey levels that count as a part
    part_px: float  # a usual part's area
    cleats: Cleats | None = None
    flutter_mm: float = 0.0  # how far it lifts and sags as it runs
    crowded: bool = False  # parts ride so close that a gap between them must not be bridged
    ground: Ground | None = None  # for parts that are found by colour
    graze: float = 0.0  # a whole part may touch the edge along this share of the root of its area
    mark_limits: Stored | None = None  # (h, w) grey levels, where the ground may be material and so is inspected
    kind: Literal["belt"] = "belt"

    has_parts: ClassVar = True
    fixed_places: ClassVar = 0
    why_not_followed: ClassVar = None

    @property
    def learned_empty(self) -> str | None:
        return "cleated belt" if self.cleats else None

    @property
    def thing_mm(self) -> float:
        """How high a foreign object stands at least. It may be a few cells, so it needs more proof than a part."""
        return (2 if self.cleats else 1.5) * self.contrast  # a low seam leaves slivers of up to twice the contrast

    def survey(self, optics: Optics, coarse: CoarseGrid) -> Survey:
        rise, sag_mm = self.without_flutter(self.rise(coarse))
        cleated = None
        if self.cleats:
            floors = self.cleats.floors(rise, self.contrast)
            rise = self.cleats.without(rise, floors, self.contrast)
            cleated = self.cleats.near(floors)
        covered = self._covered(rise, optics.step, cleated)
        parts = self._parts(optics, rise, covered, sag_mm, cleated)
        if self.mark_limits is not None and (flaw := new_mark(optics, coarse, parts, self.empty, self.mark_limits)):
            parts = tuple(replace(part, flaw=flaw) for part in parts)
        if self.by == "colour":
            return Survey(parts, coarse.height_mm, None, cleated)
        belt = self.clear if cleated is None else self.clear & ~cleated.view(bool)
        return Survey(parts, np.where(belt, rise, np.float32(np.nan)), belt & ~covered.view(bool), cleated)

    def cleared(self, optics: Optics, patch: Patch, part: Part, usual: Colours | None) -> Patch:
        if part.hull is None:
            return patch
        hull = (part.hull - patch.corner).astype(np.int32)
        colour, height = patch.colour, patch.height
        if self.by == "colour" or height is None:
            if usual is None or colour is None:
                return patch
            return isolate_flat(patch, colour, hull, self.contrast, optics.step, usual)

        ground_mm = 0.0
        if part.sag_mm is not None:
            sag_mm = patch.from_grid(part.sag_mm, optics)
            height -= sag_mm
            ground_mm = float(sag_mm.mean())
        if self.cleats and part.cleated is not None:
            lines = np.rint(optics.step * patch.from_grid(self.cleats.along, optics)).astype(np.intp)
            near = patch.from_grid(part.cleated, optics).view(bool)
            colour = remove_cleats(colour, height, hull, lines - lines.min(), near, self.contrast, optics.step)
        patch = replace(patch, ground_mm=ground_mm + level_to_belt(height, hull, self.contrast, optics.step))
        if usual is None:
            return replace(patch, colour=paint_out_neighbours(colour, height, hull, self.contrast, optics.step))
        return isolate_raised(replace(patch, colour=colour), height, hull, self.contrast, optics.step, usual)

    def conclude(self, findings: list[Finding]) -> list[Finding]:
        return findings

    def in_words(self) -> list[str]:
        stands = f"stands over {self.contrast:.1f} mm above" if self.by == "height" else "differs in colour from"
        lines = [f"A part is whatever {stands} the belt."]
        if self.cleats:
            lines.append("Cleats or seams cross the belt, and are not taken for parts.")
        if self.flutter_mm:
            lines.append(f"The belt flutters by {self.flutter_mm:.1f} mm, which is followed.")
        if self.mark_limits is not None:
            lines.append(
                "Nothing shows that the ground is a belt, so a new mark on it stops the part. "
                "If it is one, add frames of it in empty/, or pass --scene belt."
            )
        return lines

    def rise(self, coarse: CoarseGrid) -> Array:
        """How far each cell stands out from the empty belt, in mm or grey levels. NaN where depth is missing."""
        if self.by == "height":
            return cast(Array, coarse.height_mm - self.empty)
        colour = cv2.blur(cast(Array, coarse.colour), (3, 3)).astype(np.float32)
        if self.ground:
            return self.ground.contrast(colour, self.empty)
        gain = np.median((colour[::4, ::4, 1] + DARK_LEVEL) / (self.empty[::4, ::4, 1] + DARK_LEVEL))
        return largest_channel(cv2.absdiff(colour, self.empty * np.clip(gain, *FLICKER_RANGE)))

    def without_flutter(self, rise: Array) -> tuple[Array, Array | None]:
        """The rise over the belt as it lies in this frame, and the belt's sag in mm if it flutters."""
        if not self.flutter_mm:
            return rise, None
        sag_mm = sag_of(rise, self.clear, self.flutter_mm, self.contrast)
        return rise - sag_mm, sag_mm

    def _covered(self, rise: Array, step: int, cleated: Array | None) -> Array:
        """The cells (uint8) that something covers. A wide patch without depth counts too."""
        raised: Array = ((rise > self.contrast) & self.clear).view(np.uint8)
        if cleated is not None:  # a cleat's sloping side or a faint seam leaves a sliver, which would join parts
            doubtful: Array = cleated | (rise < 2 * self.contrast)
            raised = cv2.copyTo(cv2.morphologyEx(raised, cv2.MORPH_OPEN, CLEAT_SLIVER), doubtful, raised)
        closed: Array = cv2.morphologyEx(raised, cv2.MORPH_CLOSE, square(3))
        if self.crowded:  # only a hole in the depth is closed, and only where no belt shows beside it
            shows_no_belt = ~(rise <= self.contrast)
            closed &= raised | cv2.erode(shows_no_belt.view(np.uint8), square(3))
        blind = (np.isnan(rise) & self.clear).view(np.uint8)
        blind_cells = max(3, round(BLIND_SHARE * self.part_px**0.5 / step)) | 1  # odd, so that it has a middle
        if cv2.countNonZero(blind) < (blind_cells // 2 + 1) ** 2:  # not even in a corner of the view
            return closed
        return cv2.bitwise_or(closed, cv2.morphologyEx(blind, cv2.MORPH_OPEN, square(blind_cells)))

    def _parts(
        self, optics: Optics, rise: Array, covered: Array, sag_mm: Array | None, cleated: Array | None
    ) -> tuple[Part, ...]:
        """From left to right."""
        outlines, _ = cv2.findContours(covered, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        min_cells = max(MIN_PART_SHARE * self.part_px / optics.step**2, MIN_PART_CELLS)
        parts = [
            measure_outline(optics, outline, rise, self.by == "height", self.graze, sag_mm, cleated)
            for outline in outlines
            if cv2.contourArea(outline) >= min_cells
        ]
        return tuple(sorted(parts, key=lambda part: part.x_px))
