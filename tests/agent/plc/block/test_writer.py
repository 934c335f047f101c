"""What a PLC can see between any two writes of the status block."""

import queue
import time
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest

from depthgate.agent.plc.block import commands, mirror, writer
from depthgate.agent.plc.block.commands import CommandReader
from depthgate.agent.plc.block.fields import CommandBlock, StatusBlock
from depthgate.agent.plc.block.mirror import Mirror
from depthgate.agent.plc.block.writer import StatusWriter
from depthgate.models.verdict import Finding, Reason

from line_rig import until


class Rig:
    def __init__(self, station, name):
        self.state, self.port, self.ahead_s = station.state, station.port(name), 0
        self.writer = StatusWriter(self.port, name, lambda: None)
        self.seen = [StatusBlock(result_valid=True, result_id=1, verdict=1)]  # as an earlier run left it

    def monotonic(self):
        return time.monotonic() + self.ahead_s

    def judge(self, reason, **more):
        return self.state.handshake.open_ticket(None, Finding(reason, **more)).result.id

    def write(self, each_takes_s=0):
        """One field at a time, as no PLC promises more."""
        for status, fields in self.writer.writes(trigger_seen=False):
            self.ahead_s += each_takes_s
            for field in fields:
                self.seen.append(replace(self.seen[-1], **{field: getattr(status, field)}))

    @property
    def valid(self):
        return list(dict.fromkeys((block.result_id, block.verdict) for block in self.seen if block.result_valid))[1:]


@pytest.fixture
def rig(bare_station, monkeypatch):
    def make(link="s7", mode="free"):
        trigger = {"mode": mode, "source": "s7", "deadline_ms": 60_000}
        made = Rig(bare_station(trigger=trigger, s7={"host": "127.0.0.1", "db": 1}), link)
        for module in (writer, commands, mirror):
            monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=made.monotonic, monotonic_ns=time.time_ns))
        return made

    return make


@pytest.mark.parametrize("link", ["s7", "opcua"])
def test_a_valid_result_is_never_a_mix_of_two_whether_the_link_acknowledges_or_watches(rig, link):
    rig = rig(link)
    first, second = rig.judge(Reason.OK), rig.judge(Reason.ANOMALY)
    rig.write()
    rig.state.handshake.acknowledge(first)
    rig.write()
    assert rig.valid == [(first, 1), (second, 2)]


@pytest.mark.parametrize("link", ["s7", "opcua"])
@pytest.mark.parametrize(("before_s", "each_takes_s"), [(61, 0), (0, 61)])
def test_no_result_becomes_valid_after_its_deadline(rig, link, before_s, each_takes_s):
    rig = rig(link)
    rig.write()
    rig.judge(Reason.OK)
    rig.ahead_s = before_s
    rig.write(each_takes_s)
    rig.write()
    assert (rig.valid, rig.state.status().drops[link]) == ([], 1)


def test_a_result_that_nobody_takes_is_withdrawn_at_its_deadline(rig):
    rig = rig()
    rig.judge(Reason.OK)
    rig.write()
    assert rig.seen[-1].result_valid
    rig.ahead_s = 61
    rig.write()
    assert (rig.seen[-1].result_valid, rig.seen[-1].verdict) == (False, 1)


@pytest.mark.parametrize("link", ["s7", "opcua"])
def test_a_nests_pass_is_not_shown(rig, link):
    rig = rig(link)
    rig.judge(Reason.OK, nest="left", lane=1)
    rig.write()
    assert rig.valid == []


def test_a_trigger_that_is_high_at_a_connect_does_not_act(rig):
    rig = rig(mode="plc")
    reader = CommandReader(rig.port)
    for _ in range(2):
        reader.obey(CommandBlock(trigger=True, part_id=1))
        reader.obey(CommandBlock(part_id=1))
        reader.forget_trigger()
    assert (rig.port.signals().busy, rig.state.status().drops["old_triggers"]) == (False, 2)


def test_a_trigger_that_rose_while_the_plc_did_not_answer_does_not_act(rig):
    rig, answers = rig(mode="plc"), queue.Queue()

    def read():
        takes_s, command = answers.get() if answers.qsize() else (0, CommandBlock())
        rig.ahead_s += takes_s
        return command

    memory = SimpleNamespace(read=read, read_heartbeat=int, write=lambda *_: None, close=lambda: None)
    for takes_s, part_id in ((31, 1), (29, 2)):
        answers.put((0, CommandBlock()))
        answers.put((takes_s, CommandBlock(trigger=True, part_id=part_id)))
    with closing(Mirror(rig.port, "s7", rig.state.config.s7, lambda: memory)):
        assert until(rig.state.handshake._ticket_without_frame).part_id == "2"
    assert rig.state.status().drops["old_triggers"] == 1


def test_the_alarm_for_a_refused_command_ends_by_itself(rig):
    rig = rig()
    reader = CommandReader(rig.port)
    reader.obey(CommandBlock(wanted_recipe=5))
    reader.update_alarm()
    assert list(rig.state.status().alarms) == ["plc_refused"]
    rig.ahead_s = 11
    reader.update_alarm()
    assert not rig.state.status().alarms
