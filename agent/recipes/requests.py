"""Requests for another recipe, from any thread, and what became of them. The station's changeover carries them out."""

import itertools
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Literal

from ..inspection.alarms import Alarm, Alarms
from ..inspection.handshake import Handshake
from ..inspection.port import ChangeOutcome, Refused
from .choice import Revision
from .job import Job

# The first two come by the station file, `select` from the PLC, and the rest from a person.
Action = Literal["start", "reload", "select", "activate", "rollback", "revise", "teach"]

STATION_FILE = "the station file"  # who asks for a start or a reload
MAX_REMEMBERED = 64  # finished requests whose outcome can still be asked for


@dataclass(eq=False)
class ChangeRequest:
    action: Action
    who: str
    arguments: dict[str, Any] = field(default_factory=dict)
    id: int = 0  # 0 for one that did not come through `ChangeRequests`
    outcome: Future[ChangeOutcome] = field(default_factory=Future)
    job: Job = field(default_factory=Job)  # in which a revision is made
    candidate: Revision | None = None  # the recipe that was found or made for it
    ended_s: float | None = None

    def __post_init__(self) -> None:
        self.outcome.add_done_callback(lambda _: setattr(self, "ended_s", time.monotonic()))

    @property
    def by_station_file(self) -> bool:
        return self.action in ("start", "reload")

    def report(self) -> dict[str, Any]:
        """`state` is `working`, `done` (with `recipe` and `recipe_sha`) or `failed` (with `error`)."""
        if not self.outcome.done():
            return {"id": self.id, "state": "working"}
        outcome = self.outcome.result()
        return {"id": self.id, "state": "failed" if outcome.error else "done", **outcome.to_dict()}

    def describe(self) -> dict[str, Any]:
        """The report, with what a person who did not ask for the change needs to follow it."""
        return self.report() | {
            "action": self.action,
            "who": self.who,
            "of": self.arguments.get("of"),
            "candidate": self.candidate and self.candidate._asdict(),
            "ended_ago_s": self.ended_s and round(time.monotonic() - self.ended_s, 1),
            **self.job.news,
        }


class ChangeRequests:
    """At most one request is pending at a time."""

    def __init__(self, handshake: Handshake, alarms: Alarms) -> None:
        self.pending: ChangeRequest | None = None
        self.latest: ChangeRequest | None = None  # that a person made
        self.confirmed: str | None = None  # the product that the PLC asked for as it served, since a change last began
        self.lock = threading.RLock()
        self._handshake = handshake
        self._alarms = alarms
        self._ids = itertools.count(1)
        self._by_id: dict[int, ChangeRequest] = {}

    def submit(self, action: Action, who: str, arguments: dict[str, Any]) -> ChangeRequest:
        """A person's request. The recipe in use serves on while the new one loads."""
        with self.lock:
            if self.pending:
                raise Refused(f"a change of recipe by {self.pending.who} is under way")
            self.pending = self.latest = self._new(action, who, arguments)
            return self.pending

    def cancel(self, request_id: int, who: str) -> ChangeRequest:
        """End a person's request that has not taken effect yet."""
        with self.lock:
            request = self.get(request_id)
            if request is not self.pending or request.action == "select":
                raise Refused("that change can no longer be cancelled")
            self.fail(request, f"it was cancelled by {who}")
            return request

    def select(self, product: str, who: str) -> ChangeRequest:
        """The PLC's request, which cancels any other. From now until that product serves, verdicts are faults."""
        with self.lock:
            pending = self.pending
            if pending and pending.action == "select" and pending.arguments["name"] == product:
                return pending
            request = self._new("select", who, {"name": product})
            pipeline = self._handshake.pipeline
            is_leaving = pending is not None and pending.arguments.get("name") not in (None, product)
            if pipeline and pipeline.recipe.name == product and not (self._handshake.awaited_product or is_leaving):
                self.confirmed = product
                request.outcome.set_result(ChangeOutcome(product, pipeline.recipe.sha))
                return request
            self.confirmed = None
            self._handshake.await_product(product)
            self.pending = request
            if pending:
                pending.outcome.set_result(ChangeOutcome(error=f"the PLC has since asked for {product}"))
            return request

    def fail(self, request: ChangeRequest, error: str) -> None:
        with self.lock:
            if request is not self.pending:
                return
            self.pending = None
            if request.action == "select" and (product := self._handshake.awaited_product):
                self._alarms.set_again(Alarm.RECIPE, f"the PLC asked for {product}, which cannot serve: {error}")
            request.outcome.set_result(ChangeOutcome(error=error))

    def get(self, request_id: int) -> ChangeRequest:
        with self.lock:
            if request_id not in self._by_id:
                raise Refused(f"the station knows no change {request_id}; it may have restarted")
            return self._by_id[request_id]

    def _new(self, action: Action, who: str, arguments: dict[str, Any]) -> ChangeRequest:
        finished = [request for request in self._by_id.values() if request.outcome.done()]
        for old in finished[:-MAX_REMEMBERED]:
            del self._by_id[old.id]
        request = ChangeRequest(action, who, arguments, next(self._ids))
        self._by_id[request.id] = request
        return request
