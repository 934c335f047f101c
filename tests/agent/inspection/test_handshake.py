"""The handshake by itself, on a clock that the test turns."""

import itertools
from dataclasses import dataclass

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from depthgate.agent.config import TriggerSettings
from depthgate.agent.inspection.events import Answered, Events, LateScore
from depthgate.agent.inspection.handshake import Handshake, Refused
from depthgate.models.frame import Frame
from depthgate.models.verdict import CheckScore, Finding, Reason

GOOD = Finding(Reason.OK, checks=(CheckScore("any", 0.5, 1.0),))


@dataclass(frozen=True)
class Stamped:
    id: int
    ticket: object
    finding: Finding
    at_s: float
    verification = False

    @property
    def verdict(self):
        return self.finding.verdict


class Rig:
    def __init__(self, **keys):
        self.now_s, self.heard, self.events, ids = 0.0, [], Events(), itertools.count(1)
        self.events.listen("test", self.heard.append)
        self.handshake = Handshake(
            TriggerSettings(**{"mode": "plc"} | keys),
            self.events,
            lambda ticket, finding: Stamped(next(ids), ticket, finding, self.now_s),
            lambda: True,
            lambda: self.now_s,
        )
        self.handshake.set_unable(None)

    def frame(self, age_s=0.0):
        return Frame(None, exposed_s=self.now_s - age_s)

    def wait(self, seconds):
        self.now_s += seconds
        self.handshake.enforce_deadlines(0)

    def ask(self, part_id, seq=None):
        self.handshake.trigger("mqtt", part_id, seq)
        if ticket := self.handshake.claim(self.frame()):
            self.handshake.answer(ticket, GOOD)

    @property
    def results(self):
        return [event.result for event in self.heard if isinstance(event, Answered)]

    @property
    def told(self):
        return [(result.ticket.part_id, result.finding.reason) for result in self.results]


STEPS = st.lists(
    st.tuples(st.sampled_from(["new", "again", "frame", "answer", "wait"]), st.floats(0, 0.4)), max_size=60
)


@given(STEPS)
@settings(max_examples=200)
def test_every_trigger_is_answered_once_and_no_pass_is_late_or_from_an_early_frame(steps):
    rig, sent, claimed = Rig(settle_ms=50), 0, []
    for step, seconds in steps:
        if step == "new" or (step == "again" and sent and rig.now_s < 9):
            sent += step == "new"
            rig.handshake.trigger("mqtt", str(sent % 3), sent)
        elif step == "frame":
            claimed += filter(None, [rig.handshake.claim(rig.frame(seconds / 4))])
        elif step == "answer" and claimed:
            rig.now_s += seconds  # with the deadline's timer asleep
            rig.handshake.answer(claimed.pop(0), GOOD)
        else:
            rig.wait(seconds)
    rig.wait(1)
    assert sorted(result.ticket.seq for result in rig.results) == list(range(1, sent + 1))
    for result in (result for result in rig.results if result.finding is GOOD):
        assert result.ticket.started_s + 0.05 <= result.ticket.frame.exposed_s
        assert result.at_s < result.ticket.started_s + 0.5


@given(STEPS, st.randoms())
@settings(max_examples=200)
def test_parts_are_answered_once_in_the_order_they_came_however_they_are_judged(steps, random):
    rig, owed, unjudged = Rig(mode="free"), [], []
    for step, seconds in steps:
        if step in ("new", "frame"):
            owed.append(rig.handshake.owe(rig.frame(seconds / 4)))
            unjudged.append(owed[-1])
        elif step == "again":
            owed.append(rig.handshake.owe(None, Finding(Reason.BUSY)))
        elif step == "answer" and unjudged:
            rig.handshake.answer(unjudged.pop(random.randrange(len(unjudged))), GOOD)
        else:
            rig.wait(seconds)
    rig.wait(1)
    assert [result.ticket for result in rig.results] == owed
    assert all(result.at_s <= result.ticket.started_s + 0.5 for result in rig.results if result.finding is GOOD)


def test_ids_that_wrap_are_inspected_again():
    rig = Rig()
    for seq in range(40):
        rig.ask(str(seq % 2), seq % 16)
        rig.ask("same")
    assert len(rig.results) == 80


def test_a_repeat_without_seq_is_the_same_trigger_only_while_it_is_owed():
    rig = Rig()
    rig.handshake.trigger("mqtt", "a")
    rig.handshake.trigger("mqtt", "b")
    rig.ask("a")
    rig.ask("a")
    assert rig.told == [("b", Reason.BUSY), ("a", Reason.OK), ("a", Reason.OK)]


def test_a_late_score_is_only_recorded_under_the_id_of_its_fault():
    rig = Rig(mode="every")
    ticket = rig.handshake.owe(rig.frame())
    rig.wait(0.49)
    rig.handshake.answer(ticket, GOOD)
    fault, late = rig.heard
    assert (type(fault), fault.result.finding.reason) == (Answered, Reason.DEADLINE)
    assert (type(late), late.result.finding, late.result.id) == (LateScore, GOOD, fault.result.id)


def test_a_result_is_held_until_it_is_acknowledged_or_the_next_trigger_comes():
    rig = Rig()
    rig.ask("a")
    assert rig.handshake.signals().result.ticket.part_id == "a"
    rig.handshake.acknowledge()
    assert rig.handshake.signals().result is None
    rig.ask("b")
    rig.handshake.trigger("mqtt", "c")
    assert (rig.handshake.signals().busy, rig.handshake.signals().result) == (True, None)


@pytest.mark.parametrize("keys", [{"mode": "free"}, {"source": "modbus"}])
def test_only_the_configured_link_triggers(keys):
    with pytest.raises(Refused):
        Rig(**keys).ask("a")


def test_a_full_queue_or_a_broken_link_is_counted_and_costs_no_other_link_its_verdict():
    rig = Rig()
    rig.events.listen("broken", lambda event: 1 / 0, first=True)
    rig.events.subscribe("slow", 2, lambda event: event)
    for part_id in "abcde":
        rig.ask(part_id)
    assert len(rig.results) == 5
    assert rig.events.drops() == {"test": 0, "broken": 5, "slow": 3}


def test_for_modbus_each_result_waits_for_its_own_acknowledge():
    rig = Rig(source="modbus")
    rig.handshake.set_unable(None)
    for part_id in "ab":
        rig.handshake.trigger("modbus", part_id)
    rig.handshake.answer(rig.handshake.claim(Frame(None, exposed_s=0.0)), GOOD)
    for part_id in "ba":
        assert rig.handshake.signals().result.ticket.part_id == part_id
        rig.handshake.acknowledge()
    assert rig.handshake.signals().result is None
