"""Material that fills the region, inspected whole or in overlapping tiles."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import cv2
import numpy as np

from ..camera.lens import Window
from ..geometry.crop import Colours, Patch
from ..geometry.optics import CoarseGrid, Optics
from ..geometry.parts import Part
from ..maps import AnomalyMap
from ..verdict import MAX_DEFECTS, Defect, Finding, same_defect
from .scene import Survey

MAP_STEP = 4  # frame pixels to a cell of the tiles' joint map


@dataclass(frozen=True)
class Surface:
    tiles: tuple[Window, ...]  # all of one size
    continuous: bool = False  # by --scene surface; otherwise it may be one large part that fills the view
    kind: Literal["surface"] = "surface"

    has_parts: ClassVar = False
    learned_empty: ClassVar = None

    @property
    def fixed_places(self) -> int:
        return len(self.tiles)

    @property
    def why_not_followed(self) -> str | None:
        if self.continuous:
            return None
        advice = "use every or plc, or calibrate continuous material with --scene surface"
        return f"fills the view, so there are no parts to follow; {advice}"

    def survey(self, optics: Optics, coarse: CoarseGrid) -> Survey:
        return Survey(tuple(_part(optics, tile) for tile in self.tiles), coarse.height_mm, None)

    def cleared(self, optics: Optics, patch: Patch, part: Part, usual: Colours | None) -> Patch:
        return patch

    def conclude(self, findings: list[Finding]) -> list[Finding]:
        """One finding for all the tiles, in which a defect that two of them saw appears once."""
        if len(findings) == 1:
            return findings
        seen = [defect for finding in findings for defect in finding.defects]
        defects: list[Defect] = []
        for defect in sorted(seen, key=lambda defect: -defect.score):
            if not any(same_defect(defect, other) for other in defects):
                defects.append(defect)
        worst = max(findings, key=lambda finding: finding.severity)
        if worst.x_mm is not None:
            x_mm, y_mm = np.mean([(finding.x_mm or 0, finding.y_mm or 0) for finding in findings], axis=0).tolist()
            worst = replace(worst, x_mm=x_mm, y_mm=y_mm)
        unit = worst.worst.threshold if worst.worst else 1.0  # each tile's map is in the units of its own worst check
        maps = [tile.map.times(unit / tile.worst.threshold) for tile in findings if tile.map and tile.worst]
        return [replace(worst, defects=tuple(defects[:MAX_DEFECTS]), map=self._joined(maps) if maps else None)]

    def in_words(self) -> list[str]:
        how = "whole" if len(self.tiles) == 1 else f"in {len(self.tiles)} overlapping tiles"
        return [f"The material fills the region, which is inspected {how}."]

    def _joined(self, maps: list[AnomalyMap]) -> AnomalyMap:
        first, last = self.tiles[0], self.tiles[-1]
        width, height = last.x + last.width - first.x, last.y + last.height - first.y
        middle = (MAP_STEP - 1) / 2
        to_frame = np.array([[MAP_STEP, 0, first.x + middle], [0, MAP_STEP, first.y + middle]])
        from_frame = cv2.invertAffineTransform(to_frame)
        size = math.ceil(width / MAP_STEP), math.ceil(height / MAP_STEP)
        laid = [cv2.warpAffine(tile.values, from_frame @ np.vstack([tile.to_frame, (0, 0, 1)]), size) for tile in maps]
        return AnomalyMap(np.max(laid, axis=0), to_frame)


def _part(optics: Optics, tile: Window) -> Part:
    x_px, y_px = tile.x + (tile.width - 1) / 2, tile.y + (tile.height - 1) / 2
    place, _ = optics.locate(x_px, y_px)
    x_mm, y_mm = (None, None) if place is None else place.tolist()
    return Part(x_px, y_px, tile.width * tile.height, tile, x_mm=x_mm, y_mm=y_mm)
