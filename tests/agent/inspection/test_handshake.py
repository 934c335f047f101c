"""The handshake by itself, on a clock that the test turns."""

import itertools
import queue

from hypothesis import given, settings
from hypothesis import strategies as st

from depthgate.agent.config import StationFile
from depthgate.agent.inspection.alarms import Alarms
from depthgate.agent.inspection.events import Answered, Events, LateScore
from depthgate.agent.inspection.handshake import Handshake
from depthgate.agent.inspection.pipeline import Pipeline
from depthgate.agent.inspection.port import TriggerRequest
from depthgate.models.frame import Frame
from depthgate.models.verdict import CheckScore, Finding, Reason

from station_rig import StandIn

GOOD = Finding(Reason.OK, checks=(CheckScore("any", 0.5, 1.0),))
KEYS = {"station": "s", "recipe": "a.recipe", "camera": {"source": "simulated"}, "modbus": {"clients": ["127.0.0.1"]}}


class Rig:
    def __init__(self, **trigger):
        self.now_s, self.heard, self.sent_s, self.events = 0.0, [], {}, Events()
        self.config = StationFile.model_validate(KEYS | {"trigger": {"mode": "plc"} | trigger})
        self.events.listen("test", self._hear)
        next_id = itertools.count(1).__next__
        self.handshake = Handshake(self.config, "a", self.events, Alarms(), next_id, lambda: None, lambda: self.now_s)
        self.handshake.set_station_fault(None)

    def use(self, product):
        self.handshake.use(self.config, Pipeline(StandIn(name=product), 0))

    def frame(self, age_s=0.0):
        return Frame(None, exposed_s=self.now_s - age_s)

    def wait(self, seconds):
        self.now_s += seconds
        self.handshake.enforce_deadlines(0)

    def trigger(self, part_id, seq=None, label=None):
        self.handshake.trigger(TriggerRequest(part_id=part_id, seq=seq, label=label))

    def ask(self, part_id, seq=None):
        self.trigger(part_id, seq)
        if ticket := self.handshake.claim(self.frame()):
            self.handshake.answer(ticket, GOOD)

    @property
    def signals(self):
        return self.handshake.signals(ready=True)

    @property
    def results(self):
        return [event.result for event in self.heard if isinstance(event, Answered)]

    def _hear(self, event):
        self.heard.append(event)
        self.sent_s.setdefault(event.result.id, self.now_s)


STEPS = st.lists(
    st.tuples(st.sampled_from(["new", "again", "frame", "answer", "wait"]), st.floats(0, 0.4)), max_size=60
)


@given(STEPS)
@settings(max_examples=200)
def test_every_trigger_is_answered_once_and_no_pass_is_late_or_from_an_early_frame(steps):
    rig, triggered_s, claimed = Rig(settle_ms=50), [], []
    for step, seconds in steps:
        if step == "new":
            triggered_s.append(rig.now_s)
        if step == "new" or (step == "again" and triggered_s and rig.now_s < 9):
            seq = len(triggered_s) - 1
            rig.trigger(str(seq % 3), seq, label=str(seq))
        elif step == "frame":
            claimed += filter(None, [rig.handshake.claim(rig.frame(seconds / 4))])
        elif step == "answer" and claimed:
            rig.now_s += seconds  # with the deadline's thread asleep
            rig.handshake.answer(claimed.pop(0), GOOD)
        else:
            rig.wait(seconds)
    rig.wait(1)
    assert sorted(int(result.label) for result in rig.results) == list(range(len(triggered_s)))
    for event in rig.heard:
        if isinstance(event, Answered) and event.result.finding.passed:
            started_s = triggered_s[int(event.result.label)]
            assert started_s + 0.05 <= event.frame.exposed_s
            assert rig.sent_s[event.result.id] < started_s + 0.5


@given(STEPS, st.randoms())
@settings(max_examples=200)
def test_parts_are_answered_once_in_the_order_they_came_however_they_are_judged(steps, random):
    rig, tickets, unjudged = Rig(mode="free"), [], []
    for step, seconds in steps:
        if step in ("new", "frame"):
            tickets.append(rig.handshake.open_ticket(rig.frame(seconds / 4)))
            unjudged.append(tickets[-1])
        elif step == "again":
            tickets.append(rig.handshake.open_ticket(None, Finding(Reason.BUSY)))
        elif step == "answer" and unjudged:
            rig.handshake.answer(unjudged.pop(random.randrange(len(unjudged))), GOOD)
        else:
            rig.wait(seconds)
    rig.wait(1)
    assert rig.results == [ticket.result for ticket in tickets]
    assert all(rig.sent_s[ticket.result.id] <= ticket.started_s + 0.5 for ticket in tickets if ticket.finding.passed)


def test_ids_that_wrap_are_inspected_again():
    rig = Rig()
    for seq in range(40):
        rig.ask(str(seq % 2), seq % 16)
        rig.ask("same")
    assert len(rig.results) == 80


def test_a_repeat_without_seq_is_the_same_trigger_only_while_that_is_open():
    rig = Rig()
    rig.trigger("a")
    rig.trigger("b")
    rig.ask("a")
    rig.ask("a")
    told = [(result.part_id, result.reason) for result in rig.results]
    assert told == [("b", Reason.BUSY), ("a", Reason.OK), ("a", Reason.OK)]


def test_a_late_score_is_only_recorded_under_the_id_of_its_fault():
    rig = Rig(mode="every")
    ticket = rig.handshake.open_ticket(rig.frame())
    rig.wait(0.49)
    rig.handshake.answer(ticket, GOOD)
    fault, late = rig.heard
    assert (type(fault), fault.result.finding.reason) == (Answered, Reason.DEADLINE)
    assert (type(late), late.result.finding, late.result.id) == (LateScore, GOOD, fault.result.id)


def test_a_result_is_held_until_it_is_acknowledged_or_the_next_trigger_comes():
    rig = Rig()
    rig.ask("a")
    assert rig.signals.result.part_id == "a"
    rig.handshake.acknowledge()
    assert rig.signals.result is None
    rig.ask("b")
    rig.trigger("c")
    assert (rig.signals.busy, rig.signals.result) == (True, None)


def test_a_full_queue_or_a_broken_link_is_counted_and_costs_no_other_link_its_verdict():
    rig = Rig()
    rig.events.listen("broken", lambda event: 1 / 0, for_plc=True)
    rig.events.listen("slow", queue.Queue(2).put_nowait)
    for part_id in "abcde":
        rig.ask(part_id)
    assert len(rig.results) == 5
    assert rig.events.drops() == {"test": 0, "broken": 5, "slow": 3}


def test_for_modbus_each_result_waits_for_its_own_acknowledge():
    rig = Rig(source="modbus")
    for part_id in "ab":
        rig.trigger(part_id)
    rig.handshake.answer(rig.handshake.claim(rig.frame()), GOOD)
    for part_id in "ba":
        assert rig.signals.result.part_id == part_id
        rig.handshake.acknowledge()
    assert rig.signals.result is None


def test_a_result_names_the_pipeline_that_judged_it_also_after_a_swap():
    rig = Rig(mode="free")
    rig.use("a")
    before = rig.handshake.open_ticket(rig.frame())
    rig.use("b")
    after = rig.handshake.open_ticket(rig.frame())
    for ticket in (before, after):
        rig.handshake.answer(ticket, GOOD)
    assert [(result.recipe, result.reason) for result in rig.results] == [("a", Reason.OK), ("b", Reason.OK)]


def test_a_part_that_was_given_to_the_wrong_product_does_not_pass_once_the_right_one_serves():
    rig = Rig()
    rig.use("a")
    rig.handshake.await_product("b")
    rig.trigger("1")
    ticket = rig.handshake.claim(rig.frame())
    rig.use("b")
    rig.handshake.answer(ticket, GOOD)
    assert [(result.reason, result.finding.checks) for result in rig.results] == [(Reason.NOT_READY, ())]


def test_a_trigger_whose_frame_comes_after_the_swap_is_judged_by_the_new_product():
    rig = Rig()
    rig.use("a")
    rig.handshake.await_product("b")
    rig.trigger("1")
    rig.use("b")
    rig.handshake.answer(rig.handshake.claim(rig.frame()), GOOD)
    assert [(result.recipe, result.reason) for result in rig.results] == [("b", Reason.OK)]


def test_an_unacknowledged_result_gives_way_at_its_deadline_and_its_late_acknowledge_spares_the_next():
    rig = Rig(mode="free", source="modbus")
    first = rig.handshake.open_ticket(None, GOOD).result
    rig.wait(0.3)
    second = rig.handshake.open_ticket(None, GOOD).result
    assert rig.signals.result is first
    rig.wait(0.3)
    assert rig.signals.result is second
    rig.handshake.acknowledge(first.id)
    assert (rig.signals.result, rig.events.drops()["unacknowledged"]) == (second, 1)
