import re
import socket
import subprocess

import pytest

from depthgate.agent.station.station import Station
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.measurement import Measurement
from depthgate.models.verdict import CheckScore, Finding, Reason

from line_rig import until

# Written out, since PLC programs hold these numbers.
READY, BUSY, VALID, PASS, REJECT, FAULT, SEEN, ALARM, SIMULATED = (1 << bit for bit in range(9))
PLC = {"mode": "plc", "source": "modbus", "deadline_ms": 60_000}


class Plc:
    def __init__(self, mbpoll, port):
        self._command = [mbpoll, "-0", "-1", "-o", "10", "-p", str(port)]

    def ask(self, *arguments):
        return subprocess.run([*self._command, *map(str, arguments)], capture_output=True, text=True)

    def write(self, address, *words):
        """What went wrong, if anything."""
        return self.ask("-r", address, "127.0.0.1", *words).stderr

    def read(self, *options):
        shown = self.ask("-r", 100, "-c", 18, *options, "127.0.0.1").stdout
        return {int(address): int(word) for address, word in re.findall(r"\[(\d+)\]:\s+(\d+)", shown)}


@pytest.fixture
def plc(program, port):
    return Plc(program("mbpoll"), port)


@pytest.fixture
def modbus(port):
    return {"clients": ["127.0.0.1", "127.0.0.3"], "host": "127.0.0.1", "port": port}


@pytest.fixture
def serve(bare_station, modbus, plc):
    def start(trigger=PLC):
        station = bare_station(trigger=trigger, modbus=modbus, recipe_number=7)
        station.open_link("modbus")
        until(plc.read)
        return station.state

    return start


def answer(state, finding):
    state.handshake.answer(state.handshake.claim(Frame(None)), finding)


def test_the_handshake_from_trigger_to_acknowledge(serve, plc):
    state = serve()
    assert plc.read()[100] == READY | SIMULATED
    plc.write(0, 1, 1, 2)
    assert plc.read()[100] == READY | SIMULATED | BUSY | SEEN
    plc.write(0, 0)
    state.handshake.heartbeat += 1
    answer(state, Finding(Reason.ANOMALY, x_mm=-12.34, checks=(CheckScore("m", 3.0, 2.0),)))
    assert state.signals().result.part_id == "65538"
    words = plc.read()
    del words[111]
    assert list(words.values()) == [
        *(READY | SIMULATED | VALID | REJECT, 1, 7),
        *(2, 1, 1, 2, 1, 70_000 - 65536, 7, 0, 65536 - 123, 32768, 150),
        *(0, 1, 0),
    ]
    assert plc.read("-a", 200, "-t", 3)[100] & VALID  # still, and as an input register of any unit
    plc.write(0, 2)
    assert list(plc.read().values()) == [READY | SIMULATED, 1, 7, *[0] * 12, 0, 1, 0]


def test_only_an_edge_triggers_and_a_repeated_id_never_shows_the_old_pass(serve, plc):
    state = serve()
    plc.write(0, 1, 0, 5)
    answer(state, Finding(Reason.OK))
    plc.write(0, 1, 0, 5)
    assert plc.read()[100] & (BUSY | PASS) == PASS
    plc.write(0, 0)
    plc.write(0, 1)
    assert plc.read()[100] & (BUSY | PASS | VALID) == BUSY


def test_a_trigger_that_finds_it_busy_gets_a_fault_under_its_own_id(serve, plc):
    serve()
    for words in ((1, 0, 5), (0,), (1, 0, 6)):
        plc.write(0, *words)
    words = plc.read()
    assert (words[100] & (PASS | FAULT), words[104], words[106]) == (FAULT, Reason.BUSY, 6)


def test_an_acknowledge_spares_a_result_that_was_not_read(serve, plc):
    state = serve(PLC | {"mode": "free"})
    state.handshake.open_ticket(None, Finding(Reason.OK))
    plc.read()
    state.handshake.open_ticket(None, Finding(Reason.ANOMALY))
    plc.write(0, 2)
    assert plc.read()[100] & REJECT


def test_it_takes_no_trigger_unless_it_is_the_source(serve, plc):
    state = serve(PLC | {"mode": "every"})
    assert "Illegal data value" in plc.write(0, 1, 0, 5)
    assert not state.signals().busy


def test_nothing_but_the_control_words_can_be_written(serve, plc):
    state = serve()
    for address, words in ((100, [PASS]), (24, [1]), (0, [1] + [0] * 24)):
        assert "Illegal data address" in plc.write(address, *words)
    assert "Illegal function" in plc.ask("-t", 0, "-r", 0, "127.0.0.1", 1).stderr
    assert not state.signals().busy


def test_an_unlisted_client_is_hung_up_on_and_garbage_stops_nothing(serve, plc, port):
    state = serve()
    trigger = bytes.fromhex("0001 0000 0006 01 06 0000 0001")
    with socket.create_connection(("127.0.0.1", port), 10, source_address=("127.0.0.2", 0)) as unlisted:
        unlisted.sendall(trigger)
        with pytest.raises((ConnectionError, IndexError)):
            unlisted.recv(99)[0]
    with socket.create_connection(("127.0.0.1", port)) as confused:
        confused.sendall(b"GET / HTTP/1.1\r\n\r\n" * 99)
    assert plc.read()[100] == READY | SIMULATED
    assert not state.signals().busy


def test_a_simulation_serves_no_other_machine(configure, modbus):
    with pytest.raises(InputError, match="allow_remote_replay"):
        Station(configure(modbus=modbus | {"clients": ["192.0.2.1"]}))


def test_a_trigger_that_is_still_high_after_a_restart_does_not_fire_again(serve, plc, stack, tmp_path):
    serve()
    plc.write(0, 1, 0, 5)
    until((tmp_path / "state" / "modbus-written").exists)
    stack.close()
    state = serve()
    plc.write(1, 0, 5)
    plc.write(0, 1)
    assert plc.read()[100] & (BUSY | VALID | SEEN) == SEEN
    plc.write(0, 0)
    plc.write(0, 1, 0, 6)
    assert state.handshake.claim(Frame(None)).part_id == "6"


def test_without_the_right_to_choose_only_the_serving_recipes_number_is_harmless(serve, plc):
    state = serve()
    assert not plc.write(0, 1, 0, 5, 7)
    answer(state, Finding(Reason.OK))
    assert plc.read()[100] & (PASS | ALARM) == PASS
    plc.write(0, 0, 0, 6, 8)
    plc.write(0, 1)
    words = plc.read()
    assert (words[100] & (FAULT | ALARM), words[104], words[106]) == (FAULT | ALARM, Reason.NOT_READY, 6)
    assert "changeover.source" in state.status().alarms["plc_refused"]


def test_parts_abreast_are_queued_and_only_the_plcs_own_read_of_one_counts(serve, plc, port):
    state = serve(PLC | {"mode": "free"})
    for lane in (1, 2, 3):
        state.handshake.open_ticket(None, Finding(Reason.OK, lane=lane))
    plc.ask("-r", 101, "127.0.0.1")
    with socket.create_connection(("127.0.0.1", port), 10, source_address=("127.0.0.3", 0)) as hmi:
        hmi.sendall(bytes.fromhex("0001 0000 0006 01 03 0064 0012"))
        assert hmi.recv(99)[7:9] == bytes([3, 36])
    plc.write(0, 2)
    for lane in (1, 2, 3):
        assert plc.read()[110] == lane
        plc.write(0, 0)
        plc.write(0, 2)
    assert not plc.read()[100] & VALID


def test_the_plcs_clock_measurements_and_an_acknowledge_by_id(serve, plc):
    state = serve(PLC | {"mode": "free"})
    plc.write(20, 16, 0)
    measurements = {"length": Measurement(62.5, "mm", max=61), "top": Measurement(-1.25, "mm")}
    result = state.handshake.open_ticket(None, Finding(Reason.OUT_OF_TOLERANCE, measurements=measurements)).result
    words = plc.read("-r", 118, "-c", 5)
    assert list(words.values()) == [*divmod(result.plc_ms, 65536), 2, 0, 0b10]
    assert 0 <= result.plc_ms - 16 * 65536 < 30_000
    shown = plc.ask("-r", 123, "-c", 2, "-t", "4:float", "-B", "127.0.0.1").stdout
    assert re.findall(r"\]:\s+(\S+)", shown) == ["62.5", "-1.25"]
    plc.write(22, *divmod(result.id + 1, 65536))
    assert plc.read()[100] & VALID
    plc.write(22, *divmod(result.id, 65536))
    assert not plc.read()[100] & VALID


def test_a_plc_gets_a_scored_verdict_from_the_real_loop(whole_station, modbus, plc):
    whole_station(trigger=PLC, modbus=modbus)
    before = until(plc.read)
    plc.write(0, 1, 0, 4711)
    words = until(lambda: (words := plc.read())[100] & VALID and words)
    assert (words[106], words[103] in (1, 2), words[114] < 32768) == (4711, True, True)
    assert words[101] != before[101]


def test_a_label_goes_with_the_trigger_or_is_set_for_the_batch(serve, plc):
    state = serve()
    assert not plc.write(0, 4, 0, 0, 0, 0x4158, 0x2D31)
    assert state.status().label == "AX-1"
    assert not plc.write(0, 1, 0, 9, 0, 0x4258, 0x0031)
    assert (state.handshake.claim(Frame(None)).label, state.status().label) == ("BX", "AX-1")
