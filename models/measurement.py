"""A measurement of a part: what a recipe asks for, and what was read."""

import math
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Measurement:
    """One reading, with its limits. A limit that is None does not apply."""

    value: float | None  # None if it could not be made
    unit: str
    min: float | None = None
    max: float | None = None

    @property
    def ok(self) -> bool:
        """Whether it was made, and lies within its limits. A value on a limit is within."""
        if self.value is None or not math.isfinite(self.value):
            return False
        return (self.min is None or self.value >= self.min) and (self.max is None or self.value <= self.max)

    def to_dict(self) -> dict[str, Any]:
        """The public fields, as values that strict JSON can hold."""
        value = self.value if self.value is not None and math.isfinite(self.value) else None
        return {"value": value, "unit": self.unit, "min": self.min, "max": self.max, "ok": self.ok}


@dataclass(frozen=True, eq=False)
class MeasurementSpec:
    """One measurement of a recipe."""

    name: str
    tool: str
    unit: str
    min: float | None = None
    max: float | None = None
