"""What one of `doctor`'s checks found."""

from dataclasses import dataclass
from typing import Any, Literal

Level = Literal["ok", "warning", "failed"]
StationStatus = dict[str, Any] | None  # None when no station runs, and empty when one runs but cannot be asked


@dataclass(frozen=True)
class Diagnosis:
    check: str
    level: Level
    found: str
    mend: str | None = None
