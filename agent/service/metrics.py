"""The station's figures, for Prometheus."""

from collections.abc import Iterator, Mapping
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric

from depthgate.models.verdict import Reason

from ..inspection.alarms import Alarm
from ..inspection.events import Answered, Event
from ..inspection.state import Line, State

SECONDS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1, 2.5)
RATIOS = (0.25, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.25, 1.5, 2, 4)


class Metrics:
    """The web server makes one and serves its `text()`."""

    def __init__(self, line: Line) -> None:
        self._line = line
        self._registry = registry = CollectorRegistry()
        verdicts = Counter("depthgate_verdicts", "Parts answered", ["verdict", "reason"], registry=registry)
        # Every series starts at 0, or a rate would miss the first part of its kind.
        self._verdicts = {why: verdicts.labels(why.verdict.name.lower(), why.name.lower()) for why in Reason}
        self._age = Histogram("depthgate_age_seconds", "From exposure to verdict", buckets=SECONDS, registry=registry)
        self._stages = Histogram("depthgate_stage_seconds", "By stage", ["stage"], buckets=SECONDS, registry=registry)
        self._scores = Histogram("depthgate_score_ratio", "Score over threshold", buckets=RATIOS, registry=registry)
        registry.register(self)
        ProcessCollector(registry=registry)
        line.events.listen("metrics", self._observe)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        status = self._line.status()
        names = {"station": status.station, "version": status.version, "runtime": status.runtime or ""}
        recipe = {"recipe": status.recipe.encode(errors="replace").decode(), "recipe_sha": status.recipe_sha}
        yield InfoMetricFamily("depthgate_station", "What is running", names | recipe)
        yield CounterMetricFamily("depthgate_heartbeat", "Turns of the inspection loop", status.heartbeat)
        yield GaugeMetricFamily("depthgate_deadline_seconds", "The deadline of a verdict", status.deadline_ms / 1000)
        states = GaugeMetricFamily("depthgate_state", "1 for the present state", labels=["state"])
        yield _filled(states, {state: state == status.state for state in get_args(State)})
        alarms = GaugeMetricFamily("depthgate_alarm", "1 while it is raised", labels=["alarm"])
        yield _filled(alarms, {alarm.value: alarm.value in status.alarms for alarm in Alarm})
        yield _filled(CounterMetricFamily("depthgate_drops", "What found no room", labels=["queue"]), status.drops)

    def _observe(self, event: Event) -> None:
        finding = event.result.finding
        if isinstance(event, Answered) and not event.result.verification:
            self._verdicts[finding.reason].inc()
            self._age.observe(event.result.age_ms / 1000)
        # A late inspection counts too: the slow ones are those to be seen.
        for stage, took_ms in finding.stages_ms.items():
            self._stages.labels(stage).observe(took_ms / 1000)
        if (worst := finding.worst) and worst.score >= 0:  # not NaN, which would stay in the sum for good
            self._scores.observe(worst.share)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, values: Mapping[str, int]) -> Metric:
    for label, value in values.items():
        family.add_metric([label], value)
    return family
