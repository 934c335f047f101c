"""What an inspection says about one part."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import TypeVar

import numpy as np

from .arrays import Array
from .maps import AnomalyMap
from .measurement import Measurement

MAX_DEFECTS = 16  # that a finding lists
MAX_SAME_PX = 48  # or a large defect would excuse new ones in material that has not been seen before

Placed = TypeVar("Placed", "Finding", "Defect")


class Verdict(IntEnum):
    """The numbers are the codes that a PLC receives."""

    PASS = 1
    REJECT = 2
    FAULT = 3  # not inspected


class Reason(IntEnum):
    """Why. The list is closed, and PLC programs hold its numbers: append, never renumber."""

    OK = 0
    # Rejects
    ANOMALY = 1
    WRONG_SIZE = 2
    WRONG_HEIGHT = 3
    WRONG_VOLUME = 4
    BADLY_SEATED = 5
    WRONG_LABEL = 6  # a known part under another's label
    UNKNOWN_PART = 7
    UNKNOWN_LABEL = 8
    UNKNOWN_PART_AND_LABEL = 9
    OUT_OF_TOLERANCE = 10
    FOREIGN_OBJECT = 11
    WRONG_COLOUR = 12
    # Faults of the picture
    PART_MISSING = 20
    PART_CUT_OFF = 21
    DEPTH_MISSING = 22
    TOO_DARK = 23
    TOO_BRIGHT = 24
    LENS_COVERED = 25
    CAMERA_MOVED = 26
    WRONG_CAMERA = 27
    PART_MISSED = 28
    OUT_OF_STEP = 29
    NOT_MEASURED = 30
    # Faults of the station
    CAMERA_LOST = 40
    STALE_FRAME = 41
    DEADLINE = 42
    BUSY = 43
    NOT_READY = 44
    ERROR = 45
    NO_LABEL = 46
    LATE_TRIGGER = 47

    @property
    def verdict(self) -> Verdict:
        if self is Reason.OK:
            return Verdict.PASS
        return Verdict.REJECT if self < Reason.PART_MISSING else Verdict.FAULT

    @property
    def by_score(self) -> bool:
        """Whether the checks' scores decided, and no gross limit or fault."""
        return self <= Reason.ANOMALY or Reason.WRONG_LABEL <= self <= Reason.UNKNOWN_PART_AND_LABEL


@dataclass(frozen=True)
class CheckScore:
    method: str
    score: float
    threshold: float

    @property
    def share(self) -> float:
        """Of its threshold."""
        return self.score / self.threshold


@dataclass(frozen=True)
class Defect:
    """One connected area over the threshold. Millimetres are None when the camera gives no scale."""

    x_px: float
    y_px: float
    area_px: float
    x_mm: float | None
    y_mm: float | None
    area_mm2: float | None
    score: float
    seen_in: str  # "colour", "shape" or "both"


def same_defect(first: Defect, second: Defect) -> bool:
    """Whether they are too close to be two. A tile's edge may have cut either short, which moves its centre."""
    reach_px = min(math.sqrt(first.area_px) + math.sqrt(second.area_px), MAX_SAME_PX)
    return math.dist((first.x_px, first.y_px), (second.x_px, second.y_px)) < reach_px


@dataclass(frozen=True, eq=False)
class Finding:
    """The judgement of one part. The verdict follows from the reason, so the two cannot disagree."""

    reason: Reason
    detail: str = ""
    x_mm: float | None = None
    y_mm: float | None = None
    checks: tuple[CheckScore, ...] = ()
    defects: tuple[Defect, ...] = ()
    map: AnomalyMap | None = None  # of the worst check that draws one, in the units of `worst`
    stages_ms: dict[str, float] = field(default_factory=dict)  # find, crop, prepare, graph, finish, measure
    lane: int = 0  # or the number of its nest; 0 for none
    nest: str | None = None
    excess: float = math.inf  # if a limit stopped it: how far it went, where 1 is that limit
    seen_s: float | None = None  # for a part that is out of sight: when it was at x and y, on time.monotonic
    # By name, in the recipe's order. Empty if the part was not inspected.
    measurements: dict[str, Measurement] = field(default_factory=dict)

    @property
    def verdict(self) -> Verdict:
        return self.reason.verdict

    @property
    def worst(self) -> CheckScore | None:
        """The check that came nearest to its threshold, or went farthest past it."""
        return max(self.checks, key=lambda check: check.share, default=None)

    @property
    def passed(self) -> bool:
        return self.reason is Reason.OK

    @property
    def severity(self) -> float:
        """Over 1 if it is stopped: its score over the threshold, or its excess. Infinite for a fault."""
        if (worst := self.worst) is None:
            return math.inf
        return worst.share if self.reason.by_score else max(worst.share, self.excess)

    def moved(self, to_new_axes: Callable[[Array], Array]) -> "Finding":
        """With its own place in mm, and those of its defects, on other axes."""

        def moved(placed: Placed) -> Placed:
            if placed.x_mm is None or placed.y_mm is None:
                return placed
            x_mm, y_mm = to_new_axes(np.array([placed.x_mm, placed.y_mm])).tolist()
            return replace(placed, x_mm=x_mm, y_mm=y_mm)

        return replace(moved(self), defects=tuple(map(moved, self.defects)))


def frame_map(findings: Iterable[Finding], size: tuple[int, int], corner: tuple[int, int] = (0, 0)) -> Array:
    """All the parts of one frame in one map, in the units of their first check. It may start at any pixel."""
    whole = np.zeros(size[::-1], np.float32)
    for finding in findings:
        if finding.map and finding.worst:
            values = finding.map.times(finding.checks[0].threshold / finding.worst.threshold).values
            to_window = finding.map.to_frame - np.column_stack([np.zeros((2, 2)), corner])
            np.maximum(whole, AnomalyMap(values, to_window).on_frame(size), out=whole)
    return whole
