"""The `cell` section of the station file: what changes with the ejectors and not with the product."""

from dataclasses import replace
from typing import TYPE_CHECKING

from pydantic import Field, field_validator

from depthgate.models.geometry.lanes import LANES_RULE, are_lanes, lane_at

from .section import Section

if TYPE_CHECKING:
    from depthgate.models.geometry.layout import Layout
    from depthgate.models.verdict import Finding


class CellSettings(Section):
    origin_mm: tuple[float, float] = Field((0, 0), description="Move the origin to this x and y of the recipe's")
    lanes_mm: tuple[float, ...] = Field((), description="The y of the lanes' edges, in place of the recipe's")

    @field_validator("lanes_mm")
    @classmethod
    def _edges_rise(cls, edges_mm: tuple[float, ...]) -> tuple[float, ...]:
        if not are_lanes(edges_mm):
            raise ValueError(LANES_RULE)
        return edges_mm

    def builds_on(self, layout: "Layout") -> bool:
        """Whether lanes or an origin, here or in the recipe, would move if its direction of travel changed."""
        return bool(layout.lanes_mm or self.lanes_mm or any(layout.origin_mm) or any(self.origin_mm))

    def placed(self, finding: "Finding") -> "Finding":
        """The finding with its position measured from this origin, and its lane from these edges."""
        if any(self.origin_mm):
            finding = finding.moved(lambda place: place - self.origin_mm)
        if self.lanes_mm and finding.nest is None:
            finding = replace(finding, lane=lane_at(self.lanes_mm, finding.y_mm))
        return finding
