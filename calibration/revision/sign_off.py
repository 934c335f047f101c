"""The page on which a customer accepts a station: its gauge studies, each figure beside its limit."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from depthgate.models.measurement import limits_in_words
from depthgate.models.recipe import Recipe

from ..report.pages import write_page
from . import capability
from .capability import CAPABLE, CONDITIONAL, NOT_CAPABLE, TOO_FEW, Capability, figure, share
from .gauge import Rate, Study

# What customers usually ask of a gauge that only passes or rejects: the most that is capable, and that is conditional.
MISS_RATES = 0.02, 0.05
FALSE_ALARM_RATES = 0.05, 0.1
MIN_TRIALS = 50  # of each kind. With fewer, a single miss is already over the limit

Row = list[str]


@dataclass(frozen=True)
class SignOff:
    station: str
    recipe: Recipe
    study: Study
    capabilities: Sequence[Capability]
    simulated: bool  # any of the trials was

    def write(self, path: Path) -> None:
        tables = {"rates": self._rate_rows(), "type_one": self._type_one_rows(), "grr": self._grr_rows()}
        at = datetime.now().astimezone().isoformat(" ", "minutes")
        title = f"Acceptance of {self.station}"
        write_page("sign_off.html", path, title=title, at=at, sheet=self, usual=capability, **tables)

    def _rate_rows(self) -> list[Row]:
        rates = (
            ("Miss rate", self.study.miss_rate, MISS_RATES),
            ("False-alarm rate", self.study.false_alarm_rate, FALSE_ALARM_RATES),
        )
        rows = [["", "Wrong", "Trials", "Rate", "95% interval", "Limit", "Judgement"]]
        for name, rate, limits in rates:
            interval = f"{rate.low:.1%} to {rate.high:.1%}"
            counts = str(rate.count), str(rate.of)
            rows.append([name, *counts, share(rate.rate), interval, f"{limits[0]:.0%}", _judged(rate, *limits)])
        return rows

    def _type_one_rows(self) -> list[Row]:
        rows = [["", "Limits", "Readings", "Reference", "Bias", "s", "Cg", "Cgk", "Judgement"]]
        for measured in self.capabilities:
            if study := measured.type_one:
                sizes = (figure(value, 3) for value in (study.reference, study.bias, study.deviation))
                indices = figure(study.cg), figure(study.cgk)
                rows.append([*_named(measured), str(study.readings), *sizes, *indices, study.judgement])
        return rows

    def _grr_rows(self) -> list[Row]:
        rows = [["", "Limits", "Parts, operators, repeats", "EV", "AV", "PV", "%GRR of tolerance", "of variation"]]
        rows[0] += ["ndc", "Judgement"]
        for measured in self.capabilities:
            if grr := measured.grr:
                design = f"{grr.parts}, {grr.operators}, {grr.repeats}"
                sizes = (figure(value, 3) for value in (grr.repeatability, grr.reproducibility, grr.part_variation))
                shares = share(grr.of_tolerance), share(grr.of_variation)
                rows.append([*_named(measured), design, *sizes, *shares, figure(grr.categories, 0), grr.judgement])
        return rows


def _named(measured: Capability) -> Row:
    return [measured.name, limits_in_words(measured.min, measured.max, measured.unit)]


def _judged(rate: Rate, capable: float, conditional: float) -> str:
    if rate.low > conditional:
        return NOT_CAPABLE
    if rate.rate is None or rate.of < MIN_TRIALS:
        return TOO_FEW
    return CAPABLE if rate.rate <= capable else CONDITIONAL if rate.rate <= conditional else NOT_CAPABLE
