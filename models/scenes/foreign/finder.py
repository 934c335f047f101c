"""Finding the foreign objects in a frame.

Cells that differ from the background, in colour or in height, are grouped into blobs. A blob is a thing if it has an
edge and is large enough. One that the coarse grid cannot measure well is measured again on the frame's own pixels.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import cv2
import numpy as np

from ...arrays import Array
from ...camera.lens import Window
from ...frame import Frame
from ...geometry.optics import CoarseGrid, Optics
from ...geometry.parts import Flaw, Part
from ...verdict import Defect, Reason
from ..belt import Belt
from ..ground import largest_channel
from ..masks import FLAT_MARGIN_CELLS, cells_beside, square
from ..outlines import measure_outline
from ..scene import Survey
from .background import Background, ColourBackground, ColourChange, HeightBackground
from .blobs import along_border, at_half_strength, contact, contains, filled, has_edge, length_of, outlines_of

BLUR_CELLS = 2  # by which a blob on the coarse grid may be longer than its thing
NOISE_CELLS = 4  # a blob of no more may be the camera's noise, unless it is strong
STRONG = 2  # times the tolerance
STRAY_PX = 5  # a depth camera resolves nothing thinner, but draws such lines of stray points along an edge
END_CELLS = 2  # from the end of the view, in which a blob may be the tip of a part
RIM_SHARE = 0.15  # of a part's side: how far its colour may slip from its shape, or its shadow fall
RIM_CONTACT = 2.5  # times the root of its area: a blob that hugs a part along more of it is that part's edge
FAINT_SHARE = 0.5  # of a part's contrast, under which a blob that close to it is taken for its own
MAX_BLOBS = 12  # that are looked at in one frame, largest first; it bounds the time on a belt full of crumbs
PART_AREAS = (0.5, 2.0)  # of a usual part's: a blob of this size may be a part, however like a shadow it looks
MIN_HUE_SHARE = 0.15  # of a usual part's hue is left in one that is burnt or faded, and none in a wet patch
MERGE_CELLS = 5  # blobs with a smaller gap are one thing

Closer = Callable[[Window], Array]  # how far each pixel in a window of the frame stands out from the belt


class Blob(NamedTuple):
    outline: Array  # an OpenCV contour on the coarse grid
    size: float  # across: mm, or pixels where the camera gives no scale
    excess: float  # its size over the smallest that counts
    seen_in: str  # "colour" or "shape"


@dataclass(frozen=True, eq=False)
class ForeignFinder:
    optics: Optics
    belt: Belt
    background: Background

    def find(self, frame: Frame, coarse: CoarseGrid, survey: Survey) -> tuple[Part, ...]:
        """Each foreign object, with its flaw."""
        blobs = self.blobs(frame, coarse, survey)
        if not blobs:
            return ()
        cells = np.zeros(self.belt.clear.shape, np.uint8)
        cv2.drawContours(cells, [blob.outline for blob in blobs], -1, 1, cv2.FILLED)
        things = []
        for group in outlines_of(cv2.dilate(cells, square(MERGE_CELLS))):
            members = [blob for blob in blobs if contains(group, blob.outline[0, 0].tolist())]
            things.append(self._thing(members, survey))
        return tuple(things)

    def blobs(self, frame: Frame, coarse: CoarseGrid, survey: Survey) -> list[Blob]:
        on_parts = self.on_parts(survey.parts)
        hidden = self.hidden(survey, on_parts)
        blobs: list[Blob] = []
        if colour := self.background.colour:
            change = colour.change(coarse.quick_mean_colour(self.optics.step), hidden)
            if change.changed.any():
                blobs += self._coloured(colour, frame, change, hidden, on_parts)
                blobs += self._faint_parts(colour, change, hidden)
        if self.background.height and survey.rise_mm is not None:
            blobs += self._raised(self.background.height, frame, survey.rise_mm, hidden)
        return blobs

    def on_parts(self, parts: Sequence[Part]) -> Array:
        """The cells (bool) that belong to these parts, and so are inspected with them."""
        margin_cells = FLAT_MARGIN_CELLS if self.belt.by == "colour" else 1
        return ~cells_beside(self.optics, parts, self.belt.clear.shape, margin_cells)

    def hidden(self, survey: Survey, on_parts: Array) -> Array:
        """The cells (bool) that show no belt."""
        hidden: Array = on_parts | ~self.belt.clear
        return hidden if survey.cleated is None else hidden | survey.cleated.view(bool)

    def _coloured(
        self, background: ColourBackground, frame: Frame, change: ColourChange, hidden: Array, on_parts: Array
    ) -> Iterator[Blob]:
        def closer(window: Window) -> Array:
            belt_colour = self._at_pixels(change.expected, window)
            return largest_channel(cv2.absdiff(np.asarray(frame.colour)[window.slices()], belt_colour))

        cells = background.unexplained(change, hidden, self.optics.layout.travel_degrees)
        if not cells.any():
            return
        strong = change.contrast > STRONG * background.tolerance.astype(np.float32)
        outlines = [
            outline
            for outline in outlines_of(cells)
            if cv2.contourArea(outline) > NOISE_CELLS or along_border(strong, outline).any()
        ]
        for outline, size in self._large_blobs(outlines, hidden, closer, background.min_size):
            if self._is_rim(background, change, outline, on_parts):
                continue
            # A glint on a rail is the odd piece of a line that runs on to the edge.
            runs_on = self._ends[at_half_strength(outline, np.where(hidden, 0, change.contrast))].any()
            if not runs_on and has_edge(outline, change.contrast, background.tolerance):
                yield Blob(outline, size, size / background.min_size, "colour")

    def _faint_parts(self, background: ColourBackground, change: ColourChange, hidden: Array) -> Iterator[Blob]:
        """Parts that are so dark or so pale that they pass for a shade of the belt.

        They keep some of their hue. Where parts have none, only its size and its edge tell one from a shadow.
        """
        min_cells, max_cells = (share * self.belt.part_px / self.optics.step**2 for share in PART_AREAS)
        if np.count_nonzero(change.changed) < min_cells / 2:
            return
        cells = change.changed
        if background.part_has_hue:
            cells = (background.part_hue_share(change) > MIN_HUE_SHARE) & ~hidden
        for outline in outlines_of(cv2.morphologyEx(cells.view(np.uint8), cv2.MORPH_OPEN, square(3))):
            if not min_cells < cv2.contourArea(outline) < max_cells or self._is_cut_off(outline):
                continue
            is_shadow = contact(filled(outline, hidden.shape), hidden) > 0  # of the part that it touches
            if background.part_has_hue or (not is_shadow and has_edge(outline, change.contrast, background.tolerance)):
                size = (length_of(outline) - 1) * self._cell_size
                yield Blob(outline, size, size / background.min_size, "colour")

    def _raised(self, background: HeightBackground, frame: Frame, rise_mm: Array, hidden: Array) -> Iterator[Blob]:
        def closer(window: Window) -> Array:
            height_mm = cv2.patchNaNs(self.optics.height_mm(frame, window), 0)
            solid_mm = cv2.morphologyEx(height_mm, cv2.MORPH_OPEN, square(STRAY_PX))
            rise_mm: Array = solid_mm - np.median(solid_mm)
            return rise_mm if rise_mm.max() > background.step_mm else np.zeros_like(rise_mm)

        outlines = outlines_of(background.raised(rise_mm, hidden))
        for outline, size in self._large_blobs(outlines, hidden, closer, background.min_size):
            if has_edge(outline, cv2.patchNaNs(rise_mm.copy(), 0), background.step_mm):
                yield Blob(outline, size, size / background.min_size, "shape")

    def _large_blobs(
        self, outlines: Sequence[Array], hidden: Array, closer: Closer, min_size: float
    ) -> Iterator[tuple[Array, float]]:
        """The outline and size of each blob that is wholly in view, and at least so large."""
        min_cells = min_size / self._cell_size
        outlines = [outline for outline in outlines if not self._is_cut_off(outline)]
        for outline in sorted(outlines, key=length_of, reverse=True)[:MAX_BLOBS]:
            length = length_of(outline)
            if length > 2 * min_cells + BLUR_CELLS:
                yield outline, (length - 1) * self._cell_size  # its end cells are half covered
            elif length + BLUR_CELLS > min_cells and (size := self._exact_size(outline, hidden, closer)) > min_size:
                yield outline, size

    def _exact_size(self, outline: Array, hidden: Array, closer: Closer) -> float:
        """On the frame's pixels, at half of its peak, which blur does not move."""
        step, region = self.optics.step, self.optics.region
        x, y, width, height = cv2.boundingRect(outline)
        around = Window(x - BLUR_CELLS, y - BLUR_CELLS, width + 2 * BLUR_CELLS, height + 2 * BLUR_CELLS)
        left, top, width_px, height_px = Window(*(step * cells for cells in around)).inside(*region[2:])
        window = Window(region.x + left, region.y + top, width_px, height_px)
        stands_out = closer(window)
        stands_out[self._at_pixels(hidden.view(np.uint8), window).view(bool)] = 0
        own = Window(step * x - left, step * y - top, step * width, step * height)
        _, peak, _, (column, row) = cv2.minMaxLoc(stands_out[own.slices()])
        pieces = outlines_of((stands_out > peak / 2).view(np.uint8))
        at_peak = (piece for piece in pieces if contains(piece, (own.x + column, own.y + row)))
        return max(map(length_of, at_peak), default=0) * self._cell_size / step

    def _at_pixels(self, cells: Array, window: Window) -> Array:
        """A picture on the coarse grid, at the pixels of a window that starts at a cell."""
        step, region = self.optics.step, self.optics.region
        column, row = (window.x - region.x) // step, (window.y - region.y) // step
        piece = cells[row : row + math.ceil(window.height / step), column : column + math.ceil(window.width / step)]
        enlarged = cv2.resize(piece, None, fx=step, fy=step, interpolation=cv2.INTER_NEAREST)
        return enlarged[: window.height, : window.width]

    def _is_rim(self, background: ColourBackground, change: ColourChange, outline: Array, on_parts: Array) -> bool:
        """Whether a blob that keeps close to a part is its own: a blurred or slipped edge, or a glint in glass."""
        rim_cells = math.ceil(RIM_SHARE * self.belt.part_px**0.5 / self.optics.step)
        if not along_border(cv2.dilate(on_parts.view(np.uint8), square(2 * rim_cells + 1)), outline).all():
            return False
        inside = filled(outline, on_parts.shape) & ~on_parts
        colour, belt_colour = change.means(inside)
        if np.abs(colour - belt_colour).max() < FAINT_SHARE * np.abs(background.part_colour - belt_colour).max():
            return True
        touching = contact(inside, on_parts)
        hugs = touching > RIM_CONTACT * math.sqrt(np.count_nonzero(inside))
        return hugs or (touching > 0 and background.is_part_on_belt(colour, belt_colour))

    def _is_cut_off(self, outline: Array) -> bool:
        return bool(along_border(self._ends, outline).any())

    @cached_property
    def _ends(self) -> Array:
        """The cells at which a blob may be a part's tip: the ends of the belt, or any edge if those are unknown."""
        cleats, layout = self.belt.cleats, self.optics.layout
        cells = END_CELLS + cleats.thickest if cleats else END_CELLS  # a row of tips looks like a cleat
        reach = square(2 * cells + 1)
        if layout.travel_known or cleats:
            x, y = np.rint(cells * layout.heading).astype(int).tolist()
            reach = cv2.line(np.zeros_like(reach), (cells - x, cells - y), (cells + x, cells + y), 1)
        return np.asarray(cv2.erode(self.belt.clear.view(np.uint8), reach, borderValue=(0,)) == 0)

    @cached_property
    def _cell_size(self) -> float:
        return self.optics.step * self.optics.pixel_size

    def _thing(self, blobs: list[Blob], survey: Survey) -> Part:
        outline = cv2.convexHull(np.concatenate([blob.outline for blob in blobs]))
        ways = {blob.seen_in for blob in blobs}
        rise_mm = np.zeros(self.belt.clear.shape) if survey.rise_mm is None else survey.rise_mm
        thing = measure_outline(self.optics, outline, rise_mm, is_height="shape" in ways)
        largest = max(blobs, key=lambda blob: blob.size)
        seen_in = largest.seen_in if len(ways) == 1 else "both"
        area_mm2 = thing.area if self.optics.uses_depth else None
        defect = Defect(
            thing.x_px,
            thing.y_px,
            thing.area_px,
            thing.x_mm,
            thing.y_mm,
            area_mm2,
            largest.excess,
            seen_in,
            appearance="extra",
        )
        size = f"{largest.size:.0f} {self.optics.unit}"
        detail = f"something {size} across lies on the belt, at pixel {thing.x_px:.0f},{thing.y_px:.0f}"
        return replace(thing, whole=True, flaw=Flaw(Reason.FOREIGN_OBJECT, detail, largest.excess, defect))


def with_neighbours(part: Part, things: Sequence[Part]) -> Part:
    """With the flaw of the nearest foreign object, if the gap to that is less than the part is wide."""
    if part.flaw or not things:
        return part
    gap_px = partial(_gap_px, np.asarray(part.hull, np.float32))
    nearest = min(things, key=gap_px)
    return replace(part, flaw=nearest.flaw) if gap_px(nearest) < math.sqrt(part.area_px) else part


def _gap_px(hull: Array, thing: Part) -> float:
    return -max(cv2.pointPolygonTest(hull, point, True) for point in np.asarray(thing.hull).tolist())
