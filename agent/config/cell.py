"""The `cell` section of the station file: what changes with the ejectors and not with the product."""

from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from pydantic import Field, field_validator

from depthgate.models.geometry.lanes import LANES_RULE, are_lanes, lane_at

from .section import Section

if TYPE_CHECKING:
    from depthgate.models.verdict import Defect, Finding

Placed = TypeVar("Placed", "Finding", "Defect")


class CellSettings(Section):
    origin_mm: tuple[float, float] = Field((0, 0), description="Move the origin to this x and y of the recipe's")
    lanes_mm: tuple[float, ...] = Field((), description="The y of the lanes' edges, in place of the recipe's")

    @field_validator("lanes_mm")
    @classmethod
    def _edges_rise(cls, edges_mm: tuple[float, ...]) -> tuple[float, ...]:
        if not are_lanes(edges_mm):
            raise ValueError(LANES_RULE)
        return edges_mm

    def placed(self, finding: "Finding") -> "Finding":
        """The finding with its position measured from this origin, and its lane from these edges."""
        if any(self.origin_mm):
            finding = replace(self._moved(finding), defects=tuple(map(self._moved, finding.defects)))
        if self.lanes_mm and finding.nest is None:
            finding = replace(finding, lane=lane_at(self.lanes_mm, finding.y_mm))
        return finding

    def _moved(self, placed: Placed) -> Placed:
        if placed.x_mm is None or placed.y_mm is None:
            return placed
        return replace(placed, x_mm=placed.x_mm - self.origin_mm[0], y_mm=placed.y_mm - self.origin_mm[1])
