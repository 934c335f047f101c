"""An attribute gauge study: how often the station is wrong about known parts, and how often it agrees with itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..threshold import upper_bound


@dataclass(frozen=True)
class Trial:
    """One known part, run once."""

    part: str
    good: bool
    verdict: str  # pass, reject or fault
    operator: str = ""  # who put it on the belt
    values: Mapping[str, float | None] = field(default_factory=dict)  # its measurements
    simulated: bool = False

    @property
    def right(self) -> bool:
        """A fault stops a bad part, but does not show that the station can see what is wrong with it."""
        return self.verdict == ("pass" if self.good else "reject")


@dataclass(frozen=True)
class Rate:
    """A share with its exact (Clopper-Pearson) 95% interval. With nothing to count it is None, from 0 to 1."""

    count: int
    of: int
    rate: float | None
    low: float
    high: float

    @classmethod
    def seen(cls, count: int, of: int) -> "Rate":
        low = 1 - upper_bound(of - count, of, 0.975) if count else 0.0
        high = upper_bound(count, of, 0.975) if count < of else 1.0
        return cls(count, of, count / of if of else None, low, high)

    def __str__(self) -> str:
        if self.rate is None:
            return "unknown"
        return f"{self.rate:.1%} ({self.count} of {self.of}; from {self.low:.1%} to {self.high:.1%})"


@dataclass(frozen=True)
class Study:
    miss_rate: Rate  # of trials of bad parts
    false_alarm_rate: Rate  # of trials of good parts
    repeatability: Rate  # of parts that were run more than once: those that always passed, or never did
    not_inspected: int  # trials that ended in a fault

    @classmethod
    def of(cls, trials: Sequence[Trial]) -> "Study":
        """A fault says nothing of whether a defect is seen. It scraps a good part, so it is a false alarm there."""
        inspected = [trial for trial in trials if trial.verdict != "fault"]
        verdicts_by_part: dict[tuple[str, bool], list[str]] = {}
        for trial in inspected:
            verdicts_by_part.setdefault((trial.part, trial.good), []).append(trial.verdict)
        misses = [trial.verdict == "pass" for trial in inspected if not trial.good]
        alarms = [trial.verdict != "pass" for trial in trials if trial.good]
        steady = [len(set(verdicts)) == 1 for verdicts in verdicts_by_part.values() if len(verdicts) > 1]
        miss_rate, false_alarm_rate, repeatability = (
            Rate.seen(sum(events), len(events)) for events in (misses, alarms, steady)
        )
        return cls(miss_rate, false_alarm_rate, repeatability, len(trials) - len(inspected))

    def in_words(self) -> list[str]:
        lines = [
            f"Miss rate         {self.miss_rate}",
            f"False-alarm rate  {self.false_alarm_rate}",
            f"Repeatability     {self.repeatability}",
        ]
        if self.not_inspected:
            lines.append(
                f"Not inspected     {self.not_inspected}; a bad part that gets a fault does not count as caught"
            )
        return [
            *lines,
            "The bounds have 95% confidence, and hold for these parts: running one again says little of others.",
        ]
