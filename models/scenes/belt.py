"""Finding parts: what stands out from the empty belt, by height or, for flat parts, by colour."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal, cast

import cv2
import numpy as np

from ..arrays import Array, Stored
from ..camera.lens import Window
from ..geometry.crop import Patch
from ..geometry.lanes import lane_at
from ..geometry.optics import CoarseGrid, Optics
from ..geometry.parts import Part
from ..geometry.pose import rigid, sample
from ..verdict import Finding
from .cleats import Cleats, lay_flat, unlike_the_bar
from .flutter import sag_of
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
    kind: Literal["belt"] = "belt"

    has_parts: ClassVar = True
    fixed_places: ClassVar = 0
    why_not_followed: ClassVar = None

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
        if self.by == "colour":
            return Survey(parts, coarse.height_mm, None)
        belt = self.clear if cleated is None else self.clear & ~cleated.view(bool)
        return Survey(parts, np.where(belt, rise, np.float32(np.nan)), belt & ~covered.view(bool))

    def cleared(self, optics: Optics, patch: Patch, part: Part) -> Patch:
        if self.by == "colour" or patch.height is None or part.hull is None:
            return patch
        colour, height, hull = patch.colour, patch.height, (part.hull - patch.corner).astype(np.int32)
        if part.sag_mm is not None:
            height -= _in_patch(part.sag_mm, optics, patch)
        if self.cleats and part.cleated is not None:
            lines = np.rint(optics.step * _in_patch(self.cleats.along, optics, patch)).astype(np.intp)
            near = _in_patch(part.cleated, optics, patch).view(bool)
            colour = _off_the_cleats(colour, height, hull, lines - lines.min(), near, self.contrast, optics.step)
        return replace(patch, colour=_alone(colour, height, hull, self.contrast, optics.step), height=height)

    def conclude(self, findings: list[Finding]) -> list[Finding]:
        return findings

    def in_words(self) -> list[str]:
        stands = f"stands over {self.contrast:.1f} mm above" if self.by == "height" else "differs in colour from"
        lines = [f"A part is whatever {stands} the belt."]
        lines += ["Cleats or seams cross the belt, and are not taken for parts."] * bool(self.cleats)
        return lines + [f"The belt flutters by {self.flutter_mm:.1f} mm, which is followed."] * bool(self.flutter_mm)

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
        gain = np.median((colour[::4, ::4, 1] + 8) / (self.empty[::4, ::4, 1] + 8))
        apart = cv2.absdiff(colour, self.empty * np.clip(gain, 0.85, 1.15))
        return np.maximum(np.maximum(apart[..., 0], apart[..., 1]), apart[..., 2])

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
            whole=min(box.x, box.y, rise.shape[1] - box.x - box.width, rise.shape[0] - box.y - box.height) > 0,
            x_mm=None if place is None else float(place[0]),
            y_mm=None if place is None else float(place[1]),
            area=area,
            height_mm=float(top),
            volume_mm3=area * float(mean),
            depth_share=len(seen) / len(rises),
            hull=corner + step * cv2.convexHull(outline)[:, 0],
            lane=0 if place is None else lane_at(optics.layout.lanes_mm, float(place[1])),
        )


def _in_patch(cells: Array, optics: Optics, patch: Patch) -> Array:
    to_cells = np.diag([1 / optics.step, 1 / optics.step, 1]) @ rigid(0, *np.subtract(patch.corner, optics.region[:2]))
    return sample(cells, to_cells, cast(Array, patch.height).shape[::-1])


def _away(hull: Array, shape: tuple[int, ...], margin: int) -> Array:
    """The pixels (uint8) more than half of `margin` outside the hull."""
    away = np.ones(shape, np.uint8)
    cv2.fillConvexPoly(away, hull, 0)
    return cv2.polylines(away, [hull], True, 0, margin)


def _off_the_cleats(
    colour: Array | None, height: Array, hull: Array, lines: Array, near: Array, contrast: float, step: int
) -> Array | None:
    """Lay the cleats in `height` flat, and paint them and any flat seam as belt in a copy of `colour`."""
    outside = _away(hull, height.shape, 3 * step).view(bool)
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


def _alone(colour: Array | None, height: Array, hull: Array, others_mm: float, step: int) -> Array | None:
    """Level `height` on the belt around the part, and paint neighbours out of it and of a copy of `colour`."""
    away = _away(hull, height.shape, 4 * step)
    bare = away[::6, ::6].view(bool) & (np.abs(height[::6, ::6]) < 2 * others_mm)
    if not bare.any():
        return colour
    height -= np.median(height[::6, ::6][bare])
    others = (height > others_mm).view(np.uint8) & away
    if cv2.countNonZero(others) < step**2:
        return colour
    painted = cv2.dilate(others, np.ones((2 * step + 1, 2 * step + 1), np.uint8)).view(bool) & away.view(bool)
    height[painted] = 0
    if colour is not None:
        colour = colour.copy()
        colour[painted] = np.median(colour[::6, ::6][bare], axis=0)
    return colour
