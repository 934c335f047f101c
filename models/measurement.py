"""A measurement of a part: what a recipe asks for, and what was read."""

import hashlib
import math
from dataclasses import dataclass, field
from typing import Any, Literal

from .arrays import Array, Stored

PLACES = 3  # after the point. A value is rounded before it meets its limits, so that whoever reads both can agree


@dataclass(frozen=True)
class Measurement:
    """One reading, with its limits. A limit that is None does not apply."""

    value: float | None  # None if it could not be made
    unit: str
    min: float | None = None
    max: float | None = None
    problem: str = ""  # why it could not be made
    frames: int = 1  # that the value is the mean of

    @property
    def ok(self) -> bool:
        """Whether it was made, and lies within its limits. A value on a limit is within."""
        if self.value is None or not math.isfinite(self.value):
            return False
        return not (
            (self.min is not None and self.value < self.min) or (self.max is not None and self.value > self.max)
        )

    def to_dict(self) -> dict[str, Any]:
        """The public fields, as values that strict JSON can hold."""
        value = self.value if self.value is not None and math.isfinite(self.value) else None
        return {"value": value, "unit": self.unit, "min": self.min, "max": self.max, "ok": self.ok}


@dataclass(frozen=True, eq=False)
class MeasurementSpec:
    """One measurement of a recipe. Its places are in the part's own coordinates, which the gauge defines."""

    name: str
    tool: str
    unit: str
    min: float | None = None
    max: float | None = None
    asked: dict[str, Any] = field(default_factory=dict)  # its entry in the --measure file, without limits and master
    settings: dict[str, Any] = field(default_factory=dict)  # what its tool learned from the good parts
    tables: dict[str, Stored] = field(default_factory=dict)  # the same, where it is an array
    master: float | None = None  # the true value of the master part
    correction: float = 0.0  # is added to every reading, so that the master reads true
    usual: float = 0.0  # the mean on the good parts
    spread: float = 0.0  # and their standard deviation, from single frames

    def reading(self, value: float, frames: int = 1) -> Measurement:
        return Measurement(round(value, PLACES) + 0.0, self.unit, self.min, self.max, frames=frames)

    def not_made(self, problem: str) -> Measurement:
        return Measurement(None, self.unit, self.min, self.max, problem)


@dataclass(frozen=True, eq=False)
class Gauge:
    """What a recipe's measurements share: the part's own coordinates, and how the camera sees its outline.

    x runs along the part's length and y across it. Lengths are mm, or pixels where there is no scale.
    """

    template: str  # the digest of the view's template, from whose pose the coordinates follow
    to_template: tuple[float, float, float]  # the turn in radians and the shift, from the part's to the template's
    height_mm: float  # of a usual part, at which the template sees it
    outline: Stored  # (N, 3): that of a usual part, with the height of its edge
    mm_per_pixel: float | None = None  # given, for a camera without depth
    edges_by: Literal["colour", "height"] = "colour"
    edge_contrast: float = 0.0  # grey levels a pixel, or mm, at a usual part's edge
    shadow_levels: float = 0.0  # grey levels from the belt's colour: what is nearer is a flat part's shadow
    has_perspective: bool = True  # False where a part has the same size in pixels wherever it lies
    draft: float = 0.0  # by which the part's side leans inwards, for each mm of height
    wall_share: float = 0.0  # where the camera sees that side, its edge is found this far up it


def digest_of_template(picture: Array) -> str:
    return hashlib.sha256(picture.tobytes()).hexdigest()[:16]


def amount(value: float, unit: str) -> str:
    """Such as `12.05 mm`."""
    return f"{round(value, PLACES):.10g} {unit}".rstrip()


def limits_in_words(least: float | None, most: float | None, unit: str) -> str:
    if least is not None and most is not None:
        return f"{amount(least, '')} to {amount(most, unit)}"
    if least is not None:
        return f"at least {amount(least, unit)}"
    return "none" if most is None else f"at most {amount(most, unit)}"


def capability_index(mean: float, deviation: float, least: float | None, most: float | None) -> float | None:
    """Cpk or Ppk, by which deviation is given. None without a limit or a spread."""
    margins = [sign * (limit - mean) for sign, limit in ((-1, least), (1, most)) if limit is not None]
    return min(margins) / (3 * deviation) if margins and deviation else None
