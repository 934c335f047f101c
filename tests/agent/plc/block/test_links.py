"""The same handshake over each link that carries the blocks, against another maker's code."""

import pytest

from depthgate.agent.plc.block import mirror
from depthgate.agent.service.doctor_links import check_links
from depthgate.agent.station.station import Station
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.measurement import Measurement
from depthgate.models.verdict import CheckScore, Finding, Reason

from controllers import LogixPlc, OpcUaClientPlc, OpcUaPlc, SiemensPlc
from line_rig import until

CLIENTS = [SiemensPlc, LogixPlc, OpcUaPlc]
MEASURED = {"length": Measurement(60.25, "mm", 59, 61), "step": Measurement(None, "mm"), "top": Measurement(4, "mm")}


@pytest.fixture
def link(counterpart, bare_station):
    """link(SiemensPlc): that PLC, and the state of a station whose trigger source it is."""

    def open_link(kind, mode="plc", **keys):
        plc = counterpart(kind)
        trigger = {"mode": mode, "source": plc.section, "deadline_ms": 60_000, "max_delay_ms": 5000}
        station = bare_station(trigger=trigger, recipe_number=7, **{plc.section: plc.settings} | keys)
        station.open_link(plc.section)
        station.state.handshake.heartbeat = 4711
        plc.wait_for(Ready=True, Heartbeat=4711, ResultValid=False)
        return plc, station

    return open_link


def answer(state, finding):
    ticket = until(lambda: state.handshake.claim(Frame(None, exposed_s=state.handshake._clock())))
    state.handshake.answer(ticket, finding)
    return ticket


@pytest.mark.parametrize("kind", [*CLIENTS, OpcUaClientPlc])
def test_trigger_label_result_acknowledge_queue_and_product(link, kind):
    plc, station = link(kind, changeover={"source": kind.section, "recipes": {9: "wafer.recipe"}})
    state, handshake = station.state, station.state.handshake
    plc.set(PartId=-2, Label="Größe-1", PlcMs=1_000_000, Trigger=True)
    plc.wait_for(TriggerSeen=True, Busy=True)
    finding = Finding(Reason.ANOMALY, x_mm=-12.25, checks=(CheckScore("m", 3.0, 2.0),), lane=3, measurements=MEASURED)
    result = answer(state, finding).result
    assert (result.part_id, result.label) == (str(2**32 - 2), "Größe-1")
    status = plc.wait_for(ResultValid=True, Busy=False)
    expected = {"ResultId": 70_000, "ResultPartId": -2, "ResultRecipe": 7, "Verdict": 2, "Reason": 1, "Lane": 3}
    expected |= {"XMm": -12.25, "YMm": -32768, "ScorePercent": 150, "RejectCount": 1, "ExposedMs": result.plc_ms}
    expected |= {"MeasurementCount": 3, "MeasurementsOk": 0b101, "Measurements": [60.25, -32768, 4, *[0] * 29]}
    assert {name: status[name] for name in expected} == expected
    assert 1_000_000 <= result.plc_ms < 1_030_000

    plc.set(Trigger=False, AckId=70_000, SetLabel=True, Label="B")
    plc.wait_for(ResultValid=False, TriggerSeen=False, ResultId=70_000)
    assert (state.status().label, state.status().counts) == ("B", {"pass": 0, "reject": 1, "fault": 0})

    for lane in (1, 2, 3):  # abreast
        handshake.open_ticket(None, Finding(Reason.OK, lane=lane))
    for lane in (1, 2, 3):
        plc.set(AckId=plc.wait_for(ResultValid=True, Lane=lane)["ResultId"])
    plc.wait_for(ResultValid=False, Lane=3)
    shown = [(status["ResultId"], status["Lane"]) for _, status in plc.history if status["ResultValid"]]
    assert list(dict.fromkeys(shown)) == [(70_000, 3), (70_001, 1), (70_002, 2), (70_003, 3)]

    plc.set(WantedRecipe=9)
    plc.wait_for(Ready=False, Alarm=True)
    assert station.requests.pending.arguments == {"name": "wafer"}


@pytest.mark.parametrize("kind", CLIENTS)
def test_a_link_comes_back_after_the_plc_restarts_and_repeats_nothing(link, kind):
    plc, station = link(kind)
    state = station.state
    plc.set(PartId=1, Trigger=True)
    answer(state, Finding(Reason.OK))
    plc.wait_for(ResultValid=True)
    plc.stop()
    until(lambda: str(plc.port) in state.status().alarms.get(plc.section, ""))
    plc.history.clear()
    plc.start().wait_for(Ready=True, Alarm=False)
    plc.set(PartId=2, Trigger=True)
    answer(state, Finding(Reason.ANOMALY))
    plc.wait_for(ResultValid=True)
    assert {status["ResultPartId"] for _, status in plc.history if status["ResultValid"]} == {2}
    station.close()
    plc.wait_for(Ready=False)


@pytest.mark.parametrize("kind", CLIENTS)
def test_two_stations_on_one_block_pass_nothing_unless_one_is_in_shadow_mode(link, bare_station, monkeypatch, kind):
    monkeypatch.setattr(mirror, "READ_BACK_S", 0)
    plc, first = link(kind)
    shadow = bare_station(shadow=True, **{plc.section: plc.settings})
    shadow.state.handshake.heartbeat = 1
    assert shadow.open_link(plc.section).first_attempt_over.wait(30)
    shadow.close()
    first.state.handshake.heartbeat = 4712
    plc.wait_for(Heartbeat=4712)
    assert not any(status["Shadow"] for _, status in plc.history)
    assert not first.state.status().alarms

    second = bare_station(**{plc.section: plc.settings})
    second.state.handshake.heartbeat = 2
    second.open_link(plc.section)
    for state in (first.state, second.state):
        until(lambda state=state: "duplicate_station" in state.status().alarms)
        assert state.handshake.open_ticket(None, Finding(Reason.OK)).result.reason is Reason.NOT_READY


@pytest.mark.parametrize(
    ("kind", "wrong", "words"),
    [
        (SiemensPlc, {"db": 8}, "DB8, which needs 254 bytes"),
        (LogixPlc, {"status_tag": "Absent"}, "Absent as DINT[51]"),
        (LogixPlc, {"status_tag": "Reals"}, "Reals is not a DINT[51]"),
        (OpcUaPlc, {"nodes": "ns=1;s=Absent.{field}"}, "Absent.Ready: BadNodeIdUnknown"),
    ],
)
def test_doctor_finds_the_blocks_or_names_what_is_wrong_and_writes_nothing(counterpart, configure, kind, wrong, words):
    plc = counterpart(kind)

    def diagnose(settings):
        (diagnosis,) = check_links(configure(**{plc.section: settings}), None)
        return diagnosis

    until(lambda: diagnose(plc.settings).level == "ok")
    failure = diagnose(plc.settings | wrong)
    assert (failure.check, failure.level, words in failure.found) == (plc.section, "failed", True), failure
    assert not any(status["Ready"] for _, status in plc.history)


def test_the_opc_ua_client_logs_in_over_encryption_and_only_to_the_plc_that_it_knows(counterpart, link, bare_station):
    plc = counterpart(OpcUaPlc)
    settings = plc.settings | {"server_cert_file": plc.greeting, "username": "gate", "password": "s3cret"}
    _, station = link(OpcUaPlc, opcua_client=settings)
    station.close()
    other_certificate = str(station.state.config.state_dir / "opcua" / "certificate.der")
    for wrong in ({"password": "guess"}, {"server_cert_file": other_certificate}):
        station = bare_station(opcua_client=settings | wrong)
        station.open_link("opcua_client")
        assert "s3cret" not in until(lambda station=station: station.state.status().alarms.get("opcua_client"))
        station.close()


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"s7": {"host": "plc.invalid", "db": 1}}, "allow_remote_replay"),
        ({"ethernet_ip": {"host": "plc.invalid"}}, "allow_remote_replay"),
        ({"opcua_client": {"host": "plc.invalid", "encrypt": False}}, "allow_remote_replay"),
        ({"opcua_client": {"host": "plc.invalid"}}, "server_cert_file"),
        ({"opcua_client": {"host": "plc.invalid", "encrypt": False, "username": "a"}}, "needs encryption"),
        ({"opcua_client": {"host": "localhost", "server_cert_file": "station.yaml"}}, "not a certificate"),
        ({"opcua_client": {"host": "localhost", "nodes": "ns=3;s=Ready"}}, "must hold"),
        ({"opcua": {"host": "0.0.0.0"}}, "needs a username"),
        ({"opcua": {"host": "0.0.0.0", "username": "a", "password": "b"}}, "allow_remote_replay"),
        ({"opcua": {"username": "a"}}, "a needs a password"),
    ],
)
def test_what_is_unsafe_or_could_never_connect_is_refused_before_the_start(configure, keys, cause):
    with pytest.raises(InputError, match=cause):
        Station(configure(**keys))
