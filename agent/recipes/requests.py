"""Requests for another recipe, from any thread, and what became of them. `changeover` carries them out."""

import itertools
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Literal

from ..inspection.alarms import Alarm, Alarms
from ..inspection.handshake import Refused

Action = Literal["activate", "rollback", "revise", "select"]  # the last is the PLC's change of product

REMEMBERED = 64


@dataclass(eq=False)
class Change:
    id: int
    action: Action
    who: str
    arguments: dict[str, Any]
    outcome: "Future[dict[str, Any]]" = field(default_factory=Future)

    def report(self) -> dict[str, Any]:
        """`state` is `working`, `done` (with `recipe` and `recipe_sha`) or `failed` (with `error`)."""
        return {"id": self.id, **(self.outcome.result() if self.outcome.done() else {"state": "working"})}


class Changes:
    def __init__(self, alarms: Alarms) -> None:
        self.pending: Change | None = None
        self.wanted: str | None = None  # the product that the PLC asked for, until it serves
        self.lock = threading.RLock()
        self._alarms, self._ids = alarms, itertools.count(1)
        self._known: dict[int, Change] = {}

    def request(self, action: Action, who: str, arguments: dict[str, Any]) -> Change:
        """A person's change, during which the recipe in use serves on."""
        with self.lock:
            if self.pending:
                raise Refused(f"a change of recipe by {self.pending.who} is under way")
            self.pending = self._new(action, who, arguments)
            return self.pending

    def select(self, product: str, who: str, serving: str, serving_sha: str) -> Change:
        """The PLC's change, which goes before any other. From now until that product serves, verdicts are faults."""
        with self.lock:
            if self.pending and self.pending.action == "select" and self.wanted == product:
                return self.pending
            change = self._new("select", who, {"name": product})
            leaving = self.pending and self.pending.arguments.get("name") not in (None, product)
            if product == serving and self.wanted is None and not leaving:
                change.outcome.set_result({"state": "done", "recipe": serving, "recipe_sha": serving_sha})
                return change
            self.wanted = product
            self._alarms.set(Alarm.RECIPE, f"the PLC asked for {product}, which is loading")
            overtaken, self.pending = self.pending, change
            if overtaken:
                overtaken.outcome.set_result({"state": "failed", "error": f"the PLC has since asked for {product}"})
            return change

    def fail(self, change: Change, error: str) -> None:
        with self.lock:
            if change is not self.pending:
                return
            self.pending = None
            if change.action == "select":
                self._alarms.clear(Alarm.RECIPE)  # so that the cause is logged
                self._alarms.set(Alarm.RECIPE, f"the PLC asked for {self.wanted}, which cannot serve: {error}")
            change.outcome.set_result({"state": "failed", "error": error})

    def served(self, product: str) -> None:
        with self.lock:
            if self.wanted == product:
                self.wanted = None
                self._alarms.clear(Alarm.RECIPE)

    def get(self, change_id: int) -> Change:
        with self.lock:
            if change_id not in self._known:
                raise Refused(f"the station knows no change {change_id}; it may have restarted")
            return self._known[change_id]

    def _new(self, action: Action, who: str, arguments: dict[str, Any]) -> Change:
        change = Change(next(self._ids), action, who, arguments)
        self._known[change.id] = change
        for old in [one for one in self._known.values() if one.outcome.done()][:-REMEMBERED]:
            del self._known[old.id]
        return change
