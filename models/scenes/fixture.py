"""Parts in the nests of a fixture that stops in the same place each time."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from ..arrays import Array, Stored
from ..camera.lens import Window
from ..geometry.crop import Colours, Patch
from ..geometry.optics import CoarseGrid, Optics
from ..geometry.parts import Flaw, Part
from ..numeric import area_scale, median, solved
from ..verdict import Finding, Reason, Verdict
from .scene import Survey

MIN_FILL = 0.3  # of the way from empty to full, below which a nest holds nothing
SEAT_ROUNDS = 4  # of reweighting, in which a dent or a hole loses its say in the fit of a part's tilt
OUTLIER_VARIANCES = 4  # a cell that lies this far off that fit counts half


@dataclass(frozen=True, eq=False)
class Nest:
    """The cells of the coarse grid that a seated part covers, and what they show with it and without."""

    name: str
    hull: Stored  # (K, 2) pixels
    cells: Stored  # (N, 2) rows and columns
    empty: Stored  # (N, C): height in mm, or colour where there is no depth
    full: Stored  # (N, C)
    steadiness: Stored  # (N,): how little a cell varies among good parts, which leaves out their edges
    blind: Stored  # (N,) bool: without depth when empty, as over a through hole
    floor_mm: float
    ways: tuple[float, ...] = ()  # the angles in degrees at which good parts sat; none if they may sit at any

    @property
    def middle_px(self) -> Array:
        return np.asarray((self.hull.min(0) + self.hull.max(0)) / 2)

    def shown(self, picture: Array) -> Array:
        """(N, C): its cells in a picture of the whole grid."""
        return picture[self.cells[:, 0], self.cells[:, 1]].reshape(self.full.shape).astype(np.float32)

    def fill(self, shown: Array) -> float:
        """About 0 when it is empty, and 1 when it is full."""
        change = self.full - self.empty
        shown = np.where(np.isnan(shown) & self.blind[:, None], self.empty, shown)
        shares = ((shown - self.empty) * change).sum(1) / ((change**2).sum(1) + 1e-6)
        shares = shares[~np.isnan(shares)]
        return median(shares) if len(shares) else np.nan

    def lift_mm(self, shown: Array) -> float:
        """How far the part's worst corner is from its seat, by a robust fit of a plane."""
        seen = ~np.isnan(shown[:, 0])
        terms = np.column_stack([np.ones(len(seen)), self.cells - self.cells.mean(0)])
        known = terms[seen]
        apart_mm = (shown - self.full)[seen, 0]
        weights = steadiness = self.steadiness[seen]
        for _ in range(SEAT_ROUNDS):
            weighted = known.T * weights
            plane = solved(weighted @ known + 1e-6 * np.eye(3), weighted @ apart_mm)
            misfit = (apart_mm - known @ plane) ** 2 * steadiness
            weights = steadiness / (1 + misfit / OUTLIER_VARIANCES)
        return float(np.abs(terms @ plane).max())


@dataclass(frozen=True, eq=False)
class Fixture:
    nests: tuple[Nest, ...]
    empty_mm: Stored | None  # (h, w); NaN in the nests
    seated_mm: float  # the most that a part's corner may be from its seat
    least_depth_share: float
    kind: Literal["fixture"] = "fixture"

    has_parts: ClassVar = True
    learned_empty: ClassVar = "fixture"
    why_not_followed: ClassVar = "is for a fixture, which has no parts to follow; use plc or every"

    @property
    def fixed_places(self) -> int:
        return len(self.nests)

    def survey(self, optics: Optics, coarse: CoarseGrid) -> Survey:
        picture = np.asarray(coarse.colour if coarse.height_mm is None else coarse.height_mm)
        parts = tuple(
            self._part(optics, number, nest, nest.shown(picture)) for number, nest in enumerate(self.nests, 1)
        )
        bare = np.ones(picture.shape[:2], bool)
        for nest in self.nests:
            bare[nest.cells[:, 0], nest.cells[:, 1]] = False
        return Survey(parts, None if self.empty_mm is None else picture - self.empty_mm, bare)

    def cleared(self, optics: Optics, patch: Patch, part: Part, usual: Colours | None) -> Patch:
        """Height counts from the nest's floor, so a part that sits below the fixture's top is like any other."""
        if patch.height is None or not part.lane:
            return patch
        floor_mm = self.nests[part.lane - 1].floor_mm
        return replace(patch, height=patch.height - np.float32(floor_mm), ground_mm=floor_mm)

    def conclude(self, findings: list[Finding]) -> list[Finding]:
        """Each nest, and last the whole fixture, which takes the reason of its worst nest."""
        stopped = [finding for finding in findings if finding.verdict is not Verdict.PASS]
        worst = max(stopped or findings, key=lambda finding: finding.severity)
        detail = ", ".join(f"nest {finding.nest}: {finding.reason.name.lower()}" for finding in stopped)
        whole = Finding(worst.reason, detail or f"all {len(findings)} nests pass", checks=worst.checks)
        return [*findings, replace(whole, stages_ms=worst.stages_ms)]

    def in_words(self) -> list[str]:
        places = ["{} at {:.0f},{:.0f}".format(nest.name, *nest.middle_px) for nest in self.nests]
        if self.empty_mm is None:
            seating = "Without depth, a badly seated part is stopped only if it looks wrong."
        else:
            seating = f"A part is badly seated when a corner is over {self.seated_mm:.2f} mm from its seat."
        lines = [f"The fixture has {len(self.nests)} nests: {'; '.join(places)}.", seating]
        if ways := max(len(nest.ways) for nest in self.nests):
            sat = "one way round" if ways == 1 else f"{ways} ways round"
            lines.append(f"The good parts sat {sat}, and one that is turned otherwise is badly seated.")
        return lines

    def _part(self, optics: Optics, number: int, nest: Nest, shown: Array) -> Part:
        x_px, y_px = (optics.region[:2] + optics.step * nest.cells.mean(0)[::-1]).tolist()
        top_mm = float(nest.full.mean()) if optics.uses_depth else 0.0
        place, mm_per_px = optics.locate(x_px, y_px, top_mm)
        x_mm, y_mm = (None, None) if place is None else place.tolist()
        area_px = len(nest.cells) * optics.step**2
        corner = nest.hull.min(0)
        return Part(
            x_px,
            y_px,
            area_px,
            Window(*corner.tolist(), *(nest.hull.max(0) - corner).tolist()),
            x_mm=x_mm,
            y_mm=y_mm,
            area=area_px * area_scale(mm_per_px),
            height_mm=top_mm - nest.floor_mm,
            hull=nest.hull,
            lane=number,
            nest=nest.name,
            ways=nest.ways,
            flaw=self._flaw(nest, shown),
        )

    def _flaw(self, nest: Nest, shown: Array) -> Flaw | None:
        if nest.fill(shown) < MIN_FILL:
            return Flaw(Reason.PART_MISSING, f"nest {nest.name} is empty")
        if (share := 1 - np.isnan(shown).mean()) <= self.least_depth_share:
            return Flaw(Reason.DEPTH_MISSING, f"only {share:.0%} of nest {nest.name} has depth")
        if self.empty_mm is not None and (lift_mm := nest.lift_mm(shown)) > self.seated_mm:
            return Flaw(Reason.BADLY_SEATED, f"the part in nest {nest.name} is {lift_mm:.1f} mm from its seat")
        return None
