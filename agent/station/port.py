"""The station's side of the PLC port."""

from collections.abc import Callable
from concurrent.futures import Future

from depthgate.models.result import Result
from depthgate.models.verdict import Finding

from ..inspection.alarms import Alarm, link_alarm
from ..inspection.events import Answered, Event, ProcessEvent
from ..inspection.port import (
    Backlog,
    ChangeOutcome,
    ClockRequest,
    LabelReply,
    LabelRequest,
    ProductRequest,
    Refused,
    TriggerRequest,
)
from ..inspection.state import StationState
from ..inspection.status import Signals, Status
from ..recipes.requests import ChangeRequests


class StationPort:
    """A `PlcPort` for the link of one protocol. It lets through only what the station file allows to that link."""

    def __init__(self, protocol: str, state: StationState, requests: ChangeRequests, backlog: Backlog) -> None:
        self.backlog = backlog
        self._protocol = protocol
        self._state = state
        self._requests = requests
        self._listener_names = {protocol}
        self._raised_alarms: set[str] = set()
        self._closed = False

    @property
    def is_trigger_source(self) -> bool:
        return self._state.config.trigger.source == self._protocol

    def trigger(self, request: TriggerRequest, fault: Finding | None = None) -> None:
        mode = self._state.config.trigger.mode
        if mode != "plc":
            raise Refused(f"trigger.mode is {mode}, so the station takes no triggers")
        self._require_trigger_source("triggers come")
        self._state.handshake.trigger(request, fault)

    def acknowledge(self, result_id: int | None = None) -> None:
        self._require_trigger_source("results are acknowledged")
        self._state.handshake.acknowledge(result_id)

    def note_clock(self, request: ClockRequest) -> None:
        self._require_trigger_source("the PLC's clock comes")
        self._state.handshake.note_clock(request.plc_ms)

    def set_label(self, request: LabelRequest) -> LabelReply:
        self._require_trigger_source("the label comes")
        return self._state.set_label(request.label)

    def select_product(self, request: ProductRequest) -> Future[ChangeOutcome]:
        config = self._state.config
        if config.changeover.source != self._protocol:
            raise Refused(f"changeover.source in the station file does not let {self._protocol} choose the recipe")
        product = request.name
        if product is None:  # an unknown number is asked for too, so that parts are stopped until a known one comes
            file = config.products().get(request.number or 0)
            product = file.stem if file else f"number {request.number}"
        return self._requests.select(product, self._protocol).outcome

    def on_verdict(self, listener: Callable[[Result, float], None]) -> None:
        def on_event(event: Event) -> None:
            if isinstance(event, Answered) and not self._state.config.shadow:
                listener(event.result, event.send_by_s)

        self._state.events.listen(self._protocol, on_event, for_plc=True)

    def on_result(self, name: str, listener: Callable[[Result], None]) -> None:
        def on_event(event: Event) -> None:
            if isinstance(event, Answered):
                listener(event.result)

        self._listener_names.add(name)
        self._state.events.listen(name, on_event)

    def on_process_event(self, listener: Callable[[ProcessEvent], None]) -> None:
        self._state.events.listen_to_process(self._protocol, listener)

    def signals(self) -> Signals:
        return self._state.signals()

    def status(self) -> Status:
        return self._state.status()

    def measurement_names(self) -> tuple[str, ...]:
        pipeline = self._state.pipeline
        return tuple(spec.name for spec in pipeline.recipe.measurements) if pipeline else ()

    def report_link(self, trouble: str | None) -> None:
        self._update_alarm(link_alarm(self._protocol), trouble)

    def report_alarm(self, alarm: Alarm, detail: str | None) -> None:
        self._update_alarm(alarm, detail)

    def count_drop(self, name: str) -> None:
        self._state.events.count_drop(name)

    def close(self) -> None:
        """End the link's listeners and alarms."""
        self._closed = True
        for name in self._listener_names:
            self._state.events.stop_listening(name)
        for alarm in list(self._raised_alarms):
            self._state.alarms.clear(alarm)

    def _update_alarm(self, alarm: str, detail: str | None) -> None:
        """A link clears only what it has raised, as several can raise the same alarm."""
        if self._closed:  # a link's thread may outlive its `close` by a moment
            return
        if detail is not None:
            self._raised_alarms.add(alarm)
            self._state.alarms.set(alarm, detail)
        elif alarm in self._raised_alarms:
            self._raised_alarms.discard(alarm)
            self._state.alarms.clear(alarm)

    def _require_trigger_source(self, what: str) -> None:
        if not self.is_trigger_source:
            raise Refused(f"{what} by {self._state.config.trigger.source}, not {self._protocol}")
