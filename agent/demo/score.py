"""What the station said, beside what the simulator knows."""

from collections.abc import Iterator
from typing import Any

from ..simulator.conveyor import Conveyor
from ..simulator.scenes import Truth

HEADING = f"part  {'verdict':<7} {'reason':<13} {'score/limit':>11} {'age ms':>6}  truth"


class Score:
    """A result belongs to the part that was nearest to the centre in its frame, so a lost one shifts no others."""

    def __init__(self, conveyor: Conveyor) -> None:
        self._conveyor = conveyor
        self._truth = list(conveyor.truth())
        self._verdicts: dict[Truth, str] = {}
        self._strays = 0

    def add(self, result: dict[str, Any]) -> str:
        """Count a result, and return the line to show for it."""
        part = self._part_in(result["frame"])
        if part is None:
            self._strays += 1
            return f"{'?':>4}  {result['verdict']:<7} {result['detail']}"
        self._verdicts[part] = result["verdict"]
        ratio = "" if result["score"] is None else f"{result['score'] / result['threshold']:.2f}"
        said = f"{result['verdict']:<7} {result['reason']:<13} {ratio:>11} {result['age_ms']:>6.0f}"
        return f"{self._truth.index(part) + 1:>4}  {said}  {part.kind:<9} {_outcome(part, result['verdict'])}".rstrip()

    def summary(self) -> Iterator[str]:
        bad = [self._verdicts.get(part) for part in self._truth if part.kind != "good"]
        good = [self._verdicts.get(part) for part in self._truth if part.kind == "good"]
        yield f"Defective parts: caught {bad.count('reject')} of {len(bad)}, missed {bad.count('pass')}."
        yield f"Good parts: passed {good.count('pass')} of {len(good)}, rejected {good.count('reject')}."
        if uninspected := sum(verdict in (None, "fault") for verdict in bad + good):
            yield f"Not inspected, so a PLC would reject them: {uninspected}."
        if self._strays:
            yield f"Verdicts that belong to no part: {self._strays}."

    def _part_in(self, frame: str) -> Truth | None:
        if not frame.isdigit():
            return None
        part = self._truth[self._conveyor.part_in(int(frame))]
        return None if part in self._verdicts else part


def _outcome(part: Truth, verdict: str) -> str:
    if part.kind == "good":
        return "FALSE REJECT" if verdict == "reject" else ""
    return {"reject": "caught", "pass": "MISSED"}.get(verdict, "")
