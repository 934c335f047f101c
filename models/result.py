"""A finding with its identity, in the two forms that leave the station."""

import json
import math
import string
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any
from urllib.parse import quote

from .measurement import Measurement
from .verdict import Finding, Reason, Verdict

SCHEMA = 1
# Any other character of a part id is percent-encoded in the PLC's record.
_PLAIN = " " + "".join(set(string.punctuation) - set(',"%'))


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """One part's verdict: which part, from which frame, by which recipe, and how long it holds."""

    finding: Finding
    station: str
    id: int  # rises with every result of a station
    frame: str  # the file's stem or the frame's number; empty when there was no frame
    recipe: str  # its file's stem
    recipe_sha: str
    captured_at: datetime
    valid_until: datetime
    age_ms: float
    exposed_s: float = 0.0  # `captured_at` on time.monotonic
    plc_ms: int | None = None  # the same on the PLC's clock, at the earliest; None unless the PLC sends its clock
    part_id: str | None = None
    label: str | None = None  # what the PLC said that the part is
    recipe_number: int = 0
    simulated: bool = False  # a replay or a simulation, not a live camera
    verification: bool = False  # a known part, which is left out of the yield

    @property
    def verdict(self) -> Verdict:
        return self.finding.verdict

    @property
    def reason(self) -> Reason:
        return self.finding.reason

    @property
    def lane(self) -> int:
        return self.finding.lane

    @property
    def measurements(self) -> dict[str, Measurement]:
        return self.finding.measurements

    def to_dict(self) -> dict[str, Any]:
        """The public fields, as values that strict JSON can hold."""
        finding, worst = self.finding, self.finding.worst
        return {
            "schema": SCHEMA,
            "station": self.station,
            "id": self.id,
            "frame": self.frame,
            "part_id": self.part_id,
            "label": self.label,
            "lane": self.lane,
            "nest": finding.nest,
            "x_mm": _finite(finding.x_mm, 2),
            "y_mm": _finite(finding.y_mm, 2),
            "verdict": self.verdict.name.lower(),
            "reason": self.reason.name.lower(),
            "reason_number": self.reason.value,
            "detail": finding.detail,
            "score": _finite(worst.score) if worst else None,
            "threshold": _finite(worst.threshold) if worst else None,
            "checks": [_fields(check) for check in finding.checks],
            "defects": [_fields(defect) for defect in finding.defects],
            "measurements": {name: measurement.to_dict() for name, measurement in self.measurements.items()},
            "recipe": self.recipe,
            "recipe_number": self.recipe_number,
            "recipe_sha": self.recipe_sha,
            "captured_at": _utc(self.captured_at),
            "valid_until": _utc(self.valid_until),
            "age_ms": _finite(self.age_ms, 2),
            "plc_ms": self.plc_ms,
            "simulated": self.simulated,
            "verification": self.verification,
        }

    def to_json(self) -> str:
        """One line of ASCII."""
        return json.dumps(self.to_dict(), allow_nan=False, separators=(",", ":"))

    def to_csv(self) -> str:
        """Id, part id, lane or nest, code, reason, recipe number, age in ms, x and y in mm. Unknowns are empty.

        Only a PLC that sends its clock gets `plc_ms` as a tenth field, so programs that expect nine keep working.
        """
        part_id = quote(self.part_id or "", safe=_PLAIN, errors="surrogatepass")
        numbers = self.lane, self.verdict.value, self.reason.value, self.recipe_number
        measures = _decimal(self.age_ms, 0), _decimal(self.finding.x_mm, 1), _decimal(self.finding.y_mm, 1)
        clock = () if self.plc_ms is None else (self.plc_ms,)
        return ",".join(map(str, (self.id, part_id, *numbers, *measures, *clock)))


def _finite(value: float | None, places: int | None = None) -> float | None:
    """Rounded, and None in place of what JSON cannot hold."""
    if value is None or not math.isfinite(value):
        return None
    if places is None:
        return float(value)
    return round(float(value), places) + 0.0  # adding 0 clears the sign of -0.0


def _decimal(value: float | None, places: int) -> str:
    rounded = _finite(value, places)
    return "" if rounded is None else f"{rounded:.{places}f}"


def _fields(record: Any) -> dict[str, Any]:
    public = {name: value for name, value in vars(record).items() if name != "traits"}
    return {name: value if isinstance(value, str) else _finite(value) for name, value in public.items()}


def _utc(moment: datetime) -> str:
    return moment.astimezone(timezone.utc).isoformat(timespec="milliseconds")
