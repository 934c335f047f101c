"""The measurements of the recipe in use, for Prometheus."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric, SummaryMetricFamily

from depthgate.models.measurement import Measurement
from depthgate.models.result import Result

from ..inspection.state import StationState


@dataclass
class _Tally:
    last: float | None = None
    count: int = 0
    total: float = 0.0
    outside: int = 0
    not_made: int = 0

    def add(self, measured: Measurement) -> None:
        self.last = measured.value
        if measured.value is None:
            self.not_made += 1
            return
        self.count += 1
        self.total += measured.value
        if not measured.ok:
            self.outside += 1


class MeasurementMetrics:
    """Only the recipe in use has series, so that another product's last value does not stand for ever."""

    def __init__(self, state: StationState) -> None:
        self._state = state
        self._lock = threading.Lock()
        self._tallies: dict[tuple[str, str], _Tally] = {}  # by recipe and name

    def add(self, result: Result) -> None:
        with self._lock:
            for name, measured in result.measurements.items():
                self._tallies.setdefault((result.recipe, name), _Tally()).add(measured)

    def collect(self) -> Iterator[Metric]:
        labels = ["name", "unit"]
        last = GaugeMetricFamily("depthgate_measurement", "The last part's value", labels=labels)
        limits = GaugeMetricFamily("depthgate_measurement_limit", "Its limits", labels=[*labels, "limit"])
        values = SummaryMetricFamily("depthgate_measured", "The values so far", labels=labels)
        failures = CounterMetricFamily("depthgate_measurement_failures", "Parts it stopped", labels=["name", "reason"])
        pipeline = self._state.pipeline
        with self._lock:
            for spec in pipeline.recipe.measurements if pipeline else ():
                assert pipeline
                tally = self._tallies.get((pipeline.recipe.name, spec.name), _Tally())
                if tally.last is not None:
                    last.add_metric([spec.name, spec.unit], tally.last)
                for side, limit in (("min", spec.min), ("max", spec.max)):
                    if limit is not None:
                        limits.add_metric([spec.name, spec.unit, side], limit)
                values.add_metric([spec.name, spec.unit], tally.count, tally.total)
                failures.add_metric([spec.name, "out_of_tolerance"], tally.outside)
                failures.add_metric([spec.name, "not_measured"], tally.not_made)
        yield from (last, limits, values, failures)
