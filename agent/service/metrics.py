"""The station's figures, for Prometheus."""

from collections.abc import Iterator, Mapping
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric

from depthgate.models.verdict import Reason

from ..inspection.alarms import ALARM_NAMES
from ..inspection.events import Answered, Event
from ..inspection.state import StationState
from ..inspection.status import State
from .measurement_metrics import MeasurementMetrics

# Buckets of the histograms
SECONDS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1, 2.5)
RATIOS = (0.25, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.25, 1.5, 2, 4)


class Metrics:
    """The web server makes one and serves its `text()`."""

    def __init__(self, state: StationState) -> None:
        self._state = state
        self._registry = registry = CollectorRegistry()
        verdicts = Counter("depthgate_verdicts", "Parts answered", ["verdict", "reason"], registry=registry)
        # Every series starts at 0, or a rate would miss the first part of its kind.
        self._verdicts = {why: verdicts.labels(why.verdict.name.lower(), why.name.lower()) for why in Reason}
        self._age = Histogram("depthgate_age_seconds", "From exposure to verdict", buckets=SECONDS, registry=registry)
        self._stages = Histogram("depthgate_stage_seconds", "By stage", ["stage"], buckets=SECONDS, registry=registry)
        self._scores = Histogram("depthgate_score_ratio", "Score over threshold", buckets=RATIOS, registry=registry)
        self._measurements = MeasurementMetrics(state)
        registry.register(self)
        registry.register(self._measurements)
        ProcessCollector(registry=registry)
        state.events.listen("metrics", self._on_event)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        """The figures that are read from the status at each scrape."""
        status = self._state.status()
        info = {
            "station": status.station,
            "version": status.version,
            "runtime": status.runtime or "",
            "recipe": status.recipe.encode(errors="replace").decode(),
            "recipe_sha": status.recipe_sha,
        }
        yield InfoMetricFamily("depthgate_station", "What is running", info)
        yield CounterMetricFamily("depthgate_heartbeat", "Turns of the inspection loop", status.heartbeat)
        yield GaugeMetricFamily("depthgate_deadline_seconds", "The deadline of a verdict", status.deadline_ms / 1000)
        states = GaugeMetricFamily("depthgate_state", "1 for the present state", labels=["state"])
        yield _with_values(states, {state: state == status.state for state in get_args(State)})
        alarms = GaugeMetricFamily("depthgate_alarm", "1 while it is raised", labels=["alarm"])
        yield _with_values(alarms, {name: name in status.alarms for name in ALARM_NAMES})
        yield _with_values(CounterMetricFamily("depthgate_drops", "What found no room", labels=["queue"]), status.drops)

    def _on_event(self, event: Event) -> None:
        finding = event.result.finding
        if isinstance(event, Answered) and not event.result.verification:
            self._verdicts[finding.reason].inc()
            self._age.observe(event.result.age_ms / 1000)
            self._measurements.add(event.result)
        # A late inspection counts too: the slow ones are those to be seen.
        for stage, took_ms in finding.stages_ms.items():
            self._stages.labels(stage).observe(took_ms / 1000)
        if (worst := finding.worst) and worst.score >= 0:  # not NaN, which would stay in the sum for good
            self._scores.observe(worst.share)


def _with_values(family: CounterMetricFamily | GaugeMetricFamily, values: Mapping[str, int]) -> Metric:
    for label, value in values.items():
        family.add_metric([label], value)
    return family
