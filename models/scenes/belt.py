"""Finding parts: what stands out from the empty belt, by height or, for flat parts, by colour."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, cast

import cv2
import numpy as np

from ..arrays import Array, Stored
from ..camera.lens import Window
from ..geometry.crop import Colours, Patch
from ..geometry.lanes import lane_at
from ..geometry.optics import CoarseGrid, Optics
from ..geometry.parts import Flaw, Part
from ..geometry.pose import rigid, sample
from ..verdict import Defect, Finding, Reason
from .cleats import Cleats, lay_flat, unlike_the_bar
from .flutter import sag_of
from .ground import Ground, largest_channel, mark_contrast
from .isolation import FLAT_MARGIN_CELLS, isolate_flat, isolate_raised, outside_hull, paint_out_neighbours
from .scene import Survey

NEIGHBOURS = np.ones((3, 3), np.uint8)
DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))


@dataclass(frozen=True, eq=False)
class Belt:
    """The empty belt, on the grid of a glance."""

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

    def survey(self, optics: Optics, coarse: CoarseGrid) -> Survey:
        rise, sag_mm = self.steadied(self.rise(coarse))
        cleated = None
        if self.cleats:
            floors = self.cleats.floors(rise, self.contrast)
            rise, cleated = self.cleats.without(rise, floors, self.contrast), self.cleats.near(floors)
        covered = self.covered(rise, optics.step, cleated)
        parts = self.parts(optics, rise, covered)
        if sag_mm is not None or cleated is not None:
            parts = tuple(replace(part, sag_mm=sag_mm, cleated=cleated) for part in parts)
        if self.mark_limits is not None and (flaw := self._marked(optics, coarse, parts, self.mark_limits)):
            parts = tuple(replace(part, flaw=flaw) for part in parts)
        if self.by == "colour":
            return Survey(parts, coarse.height_mm, None)
        belt = self.clear if cleated is None else self.clear & ~cleated.view(bool)
        return Survey(parts, np.where(belt, rise, np.float32(np.nan)), belt & ~covered.view(bool))

    def cleared(self, optics: Optics, patch: Patch, part: Part, usual: Colours | None) -> Patch:
        if part.hull is None:
            return patch
        colour, height, hull = patch.colour, patch.height, (part.hull - patch.corner).astype(np.int32)
        if self.by == "colour" or height is None:
            if usual is None or colour is None:
                return patch
            return isolate_flat(patch, colour, hull, self.contrast, optics.step, usual)
        if part.sag_mm is not None:
            height -= _in_patch(part.sag_mm, optics, patch)
        if self.cleats and part.cleated is not None:
            lines = np.rint(optics.step * _in_patch(self.cleats.along, optics, patch)).astype(np.intp)
            near = _in_patch(part.cleated, optics, patch).view(bool)
            colour = _off_the_cleats(colour, height, hull, lines - lines.min(), near, self.contrast, optics.step)
        _level(height, hull, self.contrast, optics.step)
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

    def steadied(self, rise: Array) -> tuple[Array, Array | None]:
        """The rise over the belt as it lies in this frame, and how it lies."""
        if not self.flutter_mm:
            return rise, None
        sag_mm = sag_of(rise, self.clear, self.flutter_mm, self.contrast)
        return rise - sag_mm, sag_mm

    def rise(self, coarse: CoarseGrid) -> Array:
        """How far each cell stands out from the empty belt; NaN where depth is missing."""
        if self.by == "height":
            return cast(Array, coarse.height_mm - self.empty)
        colour = cv2.blur(cast(Array, coarse.colour), (3, 3)).astype(np.float32)
        if self.ground:
            return self.ground.contrast(colour, self.empty)
        gain = np.median((colour[::4, ::4, 1] + 8) / (self.empty[::4, ::4, 1] + 8))
        return largest_channel(cv2.absdiff(colour, self.empty * np.clip(gain, 0.85, 1.15)))

    def covered(self, rise: Array, step: int, cleated: Array | None = None) -> Array:
        """The cells (uint8) that something covers. A wide patch without depth is a thing too: it may be black."""
        raised: Array = ((rise > self.contrast) & self.clear).view(np.uint8)
        if cleated is not None:  # a cleat's sloping side or a faint seam leaves a sliver, which would join parts
            doubtful: Array = cleated | (rise < 2 * self.contrast)
            raised = cv2.copyTo(cv2.morphologyEx(raised, cv2.MORPH_OPEN, DISC), doubtful, raised)
        closed: Array = cv2.morphologyEx(raised, cv2.MORPH_CLOSE, NEIGHBOURS)
        if self.crowded:  # only a hole in the depth is closed, and only where no belt shows beside it
            closed &= raised | cv2.erode((~(rise <= self.contrast)).view(np.uint8), NEIGHBOURS)
        wide = max(3, round(self.part_px**0.5 / step / 4)) | 1
        blind = (np.isnan(rise) & self.clear).view(np.uint8)
        return cv2.bitwise_or(closed, cv2.morphologyEx(blind, cv2.MORPH_OPEN, np.ones((wide, wide), np.uint8)))

    def parts(self, optics: Optics, rise: Array, covered: Array) -> tuple[Part, ...]:
        """Everything larger than a crumb, a tenth of a part, from left to right."""
        outlines, _ = cv2.findContours(covered, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        least = max(self.part_px / 10 / optics.step**2, 4)
        found = (self._measure(optics, rise, line) for line in outlines if cv2.contourArea(line) >= least)
        return tuple(sorted(found, key=lambda part: part.x_px))

    @staticmethod
    def bare_beside(optics: Optics, parts: Sequence[Part], shape: tuple[int, ...], margin: int) -> Array:
        """The cells (bool) more than `margin` cells from these parts' hulls."""
        bare = np.ones(shape[:2], np.uint8)
        for part in parts:
            hull = (np.asarray(part.hull) - optics.region[:2]) // optics.step
            bare &= outside_hull(hull.astype(np.int32), shape, margin)
        return bare.view(bool)

    def marks(self, optics: Optics, coarse: CoarseGrid, parts: Sequence[Part]) -> Array:
        """How far each cell of the ground stands out. A thing at the edge is left out if it may be the next part."""
        colour = coarse.mean_colour(optics.step)

        def colour_of(part: Part) -> Array:
            return np.asarray(np.median(colour[~self.bare_beside(optics, [part], colour.shape, 0)], axis=0))

        spared = [part for part in parts if part.whole]
        if len(spared) < len(parts):
            usual = colour_of(spared[0])
            apart = np.abs(usual - np.median(self.empty, axis=(0, 1))).max()
            spared = [part for part in parts if part.whole or np.abs(colour_of(part) - usual).max() < apart / 2]
        return mark_contrast(colour, self.bare_beside(optics, spared, colour.shape, FLAT_MARGIN_CELLS))

    def _marked(self, optics: Optics, coarse: CoarseGrid, parts: Sequence[Part], limits: Array) -> Flaw | None:
        if not any(part.whole for part in parts):
            return None
        excess = self.marks(optics, coarse, parts) / limits
        _, worst, _, cell = cv2.minMaxLoc(excess)
        if worst <= 1:
            return None
        x_px, y_px = np.add(optics.region[:2], np.multiply(cell, optics.step)).tolist()
        place, _ = optics.locate(x_px, y_px)
        x_mm, y_mm = (None, None) if place is None else place.tolist()
        area_px = float(np.count_nonzero(excess > max(1, worst / 2)) * optics.step**2)
        defect = Defect(x_px, y_px, area_px, x_mm, y_mm, None, worst, "colour")
        return Flaw(Reason.FOREIGN_OBJECT, f"a mark lies beside the part, at pixel {x_px},{y_px}", worst, defect)

    def _measure(self, optics: Optics, rise: Array, outline: Array) -> Part:
        box, step, corner = Window(*cv2.boundingRect(outline)), optics.step, np.array(optics.region[:2])
        inside = np.zeros((box.height, box.width), np.uint8)
        cv2.drawContours(inside, [outline], 0, 1, cv2.FILLED, offset=(-box.x, -box.y))
        moments = cv2.moments(inside)
        x_px, y_px = corner + step * (box[:2] + np.array([moments["m10"], moments["m01"]]) / moments["m00"])
        rises = rise[box.slices()][inside.view(bool)]
        seen = np.sort(rises[~np.isnan(rises)])
        top, mean = (seen[len(seen) * 9 // 10], seen.mean()) if self.by == "height" and len(seen) else (0, 0)
        place, mm_per_px = optics.locate(x_px, y_px, float(mean))
        area_px = moments["m00"] * step**2
        area = area_px * abs(float(np.linalg.det(mm_per_px)))
        return Part(
            x_px=float(x_px),
            y_px=float(y_px),
            area_px=area_px,
            box=Window(*(np.append(corner, (0, 0)) + step * np.array(box)).tolist()),
            whole=_cells_on_edge(inside, box, rise.shape) <= self.graze * moments["m00"] ** 0.5,
            x_mm=None if place is None else float(place[0]),
            y_mm=None if place is None else float(place[1]),
            area=area,
            height_mm=float(top),
            volume_mm3=area * float(mean),
            depth_share=len(seen) / len(rises),
            hull=corner + step * cv2.convexHull(outline)[:, 0],
            lane=0 if place is None else lane_at(optics.layout.lanes_mm, float(place[1])),
        )


def _cells_on_edge(inside: Array, box: Window, shape: tuple[int, ...]) -> int:
    """How many of a part's cells lie in the grid's outermost rows and columns. `inside` covers its box."""
    sides = (
        (box.x == 0, inside[:, 0]),
        (box.y == 0, inside[0]),
        (box.x + box.width == shape[1], inside[:, -1]),
        (box.y + box.height == shape[0], inside[-1]),
    )
    return sum(int(cells.sum()) for on_edge, cells in sides if on_edge)


def _in_patch(cells: Array, optics: Optics, patch: Patch) -> Array:
    to_cells = np.diag([1 / optics.step, 1 / optics.step, 1]) @ rigid(0, *np.subtract(patch.corner, optics.region[:2]))
    return sample(cells, to_cells, cast(Array, patch.height).shape[::-1])


def _level(height: Array, hull: Array, contrast_mm: float, step: int) -> None:
    """Count `height` from the belt around the part."""
    sparse = height[::6, ::6]
    bare = outside_hull(hull, height.shape, 2 * step)[::6, ::6].view(bool) & (np.abs(sparse) < 2 * contrast_mm)
    if bare.any():
        height -= np.median(sparse[bare])


def _off_the_cleats(
    colour: Array | None, height: Array, hull: Array, lines: Array, near: Array, contrast: float, step: int
) -> Array | None:
    """Lay the cleats in `height` flat, and paint them and any flat seam as belt in a copy of `colour`."""
    outside = cv2.polylines(outside_hull(hull, height.shape, 0), [hull], True, 0, 3 * step).view(bool)
    belt = outside & (np.abs(height) < contrast)
    seen = belt[::3, ::3].copy()
    if near.any():
        core = cv2.polylines((~outside).view(np.uint8), [hull], True, 0, 3 * step + 2).view(bool)
        belt |= lay_flat(height, lines, near, outside, core, contrast)
        if colour is not None:
            rim = belt & ~outside
            belt[rim] = ~unlike_the_bar(colour, lines, near & outside, rim)
    if colour is None or not seen.any():
        return colour
    plain = np.full_like(colour, np.median(colour[::3, ::3][seen], axis=0))
    cover = cv2.blur(belt.astype(np.float32), (3, 3))
    return cv2.blendLinear(plain, colour, cover, 1 - cover)
