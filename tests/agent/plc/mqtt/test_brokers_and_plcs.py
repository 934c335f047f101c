"""Brokers with limits of their own, and what gateways and small PLCs send and need."""

import re
from pathlib import Path

import pytest

from depthgate.agent.plc.mqtt.commands import is_falling_edge, parse_arguments, trigger_request
from depthgate.models.verdict import Finding, Reason

MANUAL = Path(__file__).parents[4] / "docs" / "mqtt.md"


@pytest.mark.parametrize(
    ("protocol", "limit"),
    [
        ("5", "max_inflight_messages 3"),
        ("3.1.1", "max_inflight_messages 10"),
        ("5", "max_qos 1"),
        ("3.1.1", "max_qos 1"),
    ],
)
def test_a_fixtures_burst_of_verdicts_arrives_whole_within_the_brokers_limits(bare_cell, protocol, limit):
    cell = bare_cell
    cell.start_broker(f"allow_anonymous true\n{limit}")
    plc, station = cell.plc(), cell.run(mqtt={"protocol": protocol})
    plc.status("ready")
    handshake = station.state.handshake
    with handshake._changed:
        for _ in range(45):
            handshake.open_ticket(None, Finding(Reason.ANOMALY))
    assert [result["id"] for result in plc.json("result", 45)] == list(range(1, 46))
    assert (len(plc.payloads["verdict"]), station.state.status().drops["mqtt"]) == (45, 0)


@pytest.mark.parametrize(
    ("payload", "fields"),
    [
        ("true", {}),
        ("FALSE", None),
        ('{"value": false, "part_id": "7"}', None),
        ('{"value": 0, "timestamp": 1}', None),
        ('{"Value": false}', None),
        ('{"trigger": false}', None),
        ('{"value": true, "timestamp": 1}', {}),
        ('{"part_id": "7", "timestamp": "2027-01-04", "part_no": 3, "lane": 1}', {"part_id": "7"}),
        ("0", {"part_id": "0"}),
        ("17,5@-20", {"part_id": "17", "seq": 5, "plc_ms": -20}),
        ("17,@20,a@b,c", {"part_id": "17", "plc_ms": 20, "label": "a@b,c"}),
    ],
)
def test_what_a_trigger_may_look_like(payload, fields):
    arguments = parse_arguments("trigger", payload.encode(), retained=False)
    assert is_falling_edge(arguments) == (fields is None)
    if fields is not None:
        assert trigger_request(arguments).model_dump(exclude_none=True) == fields


def test_a_small_plc_gets_readiness_and_with_its_clock_a_tenth_field_and_no_late_trigger_is_inspected(cell):
    plc = cell.plc()
    station = cell.run(recipe_number=7, trigger={"max_delay_ms": 3000})
    cell.until(lambda: any(re.fullmatch(rb"1,\d+,7", payload) for payload in plc.payloads["ready"]))
    plc.send("cmd/trigger", "false")
    assert plc.ask("plain")["plc_ms"] is None
    plc.send("cmd/clock", "900000")
    late, prompt = plc.ask("late", plc_ms=895_000), plc.ask("prompt", plc_ms=990_000)
    assert (late["reason"], prompt["reason"]) == ("late_trigger", "ok")
    assert 990_000 <= prompt["plc_ms"] < 1_020_000
    verdicts = [payload.decode().split(",") for payload in plc.payloads["verdict"]]
    assert ([len(fields) for fields in verdicts], verdicts[-1][-1]) == ([9, 10, 10], str(prompt["plc_ms"]))
    station.end()
    cell.until(lambda: plc.payloads["ready"][-1].startswith(b"0,"))


def test_the_manuals_acl_serves_the_plc_and_scada_under_fixed_client_ids(bare_cell):
    cell = bare_cell
    (cell.folder / "acl").write_text(re.search(r"```\n(user line1\n.*?)```", MANUAL.read_text(), re.DOTALL)[1])
    log = cell.folder / "log"
    cell.start_broker(f"allow_anonymous true\nacl_file {cell.folder / 'acl'}\nlog_dest file {log}")
    plc, scada = cell.plc(login=("plc1",)), cell.plc(login=("scada",))
    scada.client.subscribe("spBv1.0/#")
    cell.run(mqtt={"username": "line1", "client_id": "gate-1"}, sparkplug={})
    plc.status("ready")
    cell.until(lambda: scada.payloads["spBv1.0/depthgate/NDATA/line1"])
    births = len(scada.payloads["spBv1.0/depthgate/NBIRTH/line1"])
    rebirth = b"\x12\x18\x0a\x14Node Control/Rebirth\x70\x01"
    scada.client.publish("spBv1.0/depthgate/NCMD/line1", rebirth)
    cell.until(lambda: len(scada.payloads["spBv1.0/depthgate/NBIRTH/line1"]) > births)

    plc.send("cmd/clock", "1")
    plc.send("cmd/status", "")
    plc.send("cmd/acknowledge", "")
    assert [reply["ok"] for reply in plc.json("cmd/reply", 2)] == [True, True]
    assert plc.ask("a")["plc_ms"] is not None
    assert {"gate-1", "gate-1-bulk", "gate-1-sparkplug"} <= set(re.findall(r" as (\S+) ", log.read_text()))


def test_a_copied_station_file_with_its_client_id_is_still_found_out(cell):
    stations = [cell.run(state_dir=name, mqtt={"client_id": "gate-1"}) for name in ("first", "second")]
    cell.until(lambda: all("duplicate_station" in station.state.status().alarms for station in stations))
