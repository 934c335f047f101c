"""The station's OPC UA server as SCADA sees it, through node-opcua."""

import socket
import stat

import pytest

from depthgate.agent import wrong_passwords
from depthgate.agent.plc import listen
from depthgate.agent.plc.opcua.access import Users
from depthgate.agent.service.doctor_links import check_links
from depthgate.models.verdict import Finding, Reason

from controllers import OpcUaClient
from line_rig import until

LOGINS = {"username": "plc", "password": "s3cret", "reader": {"username": "scada", "password": "v1ew"}}
PLC = {"mode": "plc", "source": "opcua", "deadline_ms": 60_000}


@pytest.fixture
def scada(counterpart):
    return counterpart(OpcUaClient)


def test_by_default_it_shows_each_result_on_loopback_and_takes_no_trigger(scada, bare_station, port, monkeypatch):
    monkeypatch.setattr(listen, "RETRY_S", 0.05)
    station = bare_station(opcua={"port": port})
    state = station.state
    with socket.create_server(("127.0.0.1", port)):
        assert [diagnosis.level for diagnosis in check_links(state.config, None)] == ["failed"]
        station.open_link("opcua")
        until(lambda: "in use" in state.status().alarms.get("opcua", ""))
    until(lambda: not state.status().alarms)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", port))

    state.handshake.heartbeat = 12
    state.handshake.open_ticket(None, Finding(Reason.ANOMALY))
    seen = scada.visit(["Ready", "Heartbeat", "ResultId", "Verdict", "State", "Alarms"], port=port)
    assert list(seen["values"].values()) == [True, 12, 70_000, 2, "ready", []]
    assert {"Ready", "Heartbeat", "ResultId", "Verdict", "Measurements", "MeasurementNames"} <= set(seen["names"])

    assert scada.visit(port=port, write={"Verdict": 1})["written"] != ["Good"]
    assert scada.visit(port=port, write={"Trigger": False})["written"] == ["Good"]
    assert scada.visit(port=port, write={"Trigger": True})["written"] == ["BadInvalidState"]
    assert "takes no triggers" in state.status().alarms["plc_refused"]


def test_beyond_loopback_it_needs_encryption_and_a_login_and_a_reader_cannot_write(scada, bare_station, port):
    station = bare_station(trigger=PLC, opcua={"port": port, "host": "0.0.0.0"} | LOGINS)
    state = station.state
    station.open_link("opcua").first_attempt_over.wait(60)
    for encrypt, login in ((False, None), (False, ["plc", "s3cret"]), (True, None), (True, ["plc", "v1ew"])):
        assert "error" in scada.visit(port=port, encrypt=encrypt, login=login), (encrypt, login)

    trigger = {"PartId": 5, "Trigger": True}
    reader = scada.visit(["Ready", "Busy"], port=port, encrypt=True, login=["scada", "v1ew"], write=trigger)
    assert ("BadUserAccessDenied" in reader["written"][0], reader["values"]) == (True, {"Ready": True, "Busy": False})
    writer = scada.visit(["Busy"], port=port, encrypt=True, login=["plc", "s3cret"], write=trigger)
    assert (writer["written"], writer["values"]) == (["Good", "Good"], {"Busy": True})
    assert stat.S_IMODE((state.config.state_dir / "opcua/private/key.pem").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("settings", "login", "certificate", "role"),
    [
        ({}, (None, None), None, "writer"),
        (LOGINS, (None, None), None, "reader"),
        (LOGINS, ("plc", "s3cret"), None, "writer"),
        (LOGINS, ("plc", None), None, None),
        (LOGINS | {"host": "0.0.0.0"}, ("plc", "s3cret"), None, None),  # on a channel without security
        (LOGINS | {"host": "0.0.0.0"}, (None, None), b"any", None),
    ],
)
def test_who_is_let_in(configure, settings, login, certificate, role):
    user = Users(configure(opcua=settings).opcua).get_user(None, *login, certificate)
    assert (user and user.name) == role


def test_wrong_passwords_pause_their_client_for_a_while(configure, monkeypatch, caplog):
    users = Users(configure(opcua=LOGINS).opcua)
    for _ in range(wrong_passwords.MAX_FOR_NAME):
        assert not users.get_user(None, "plc", "wrong", b"laptop")
    assert "logins as 'plc' are paused" in caplog.text
    assert not users.get_user(None, "plc", "s3cret", b"laptop")
    assert users.get_user(None, "plc", "s3cret", b"plc")
    monkeypatch.setattr(wrong_passwords, "WITHIN_S", 0)
    assert users.get_user(None, "plc", "s3cret", b"laptop")


def test_wrong_passwords_for_other_names_do_not_pause_a_plc_that_has_no_certificate_either(configure):
    users = Users(configure(opcua=LOGINS | {"host": "127.0.0.1"}).opcua)
    assert users.get_user(None, "plc", "s3cret")
    for number in range(wrong_passwords.MAX_BY_CLIENT):
        users.get_user(None, f"guess{number}", "wrong")
    assert not users.get_user(None, "scada", "v1ew")
    assert users.get_user(None, "plc", "s3cret")


def test_wrong_passwords_under_many_certificates_pause_all_but_the_clients_that_have_logged_in(configure):
    users = Users(configure(opcua=LOGINS).opcua)
    assert users.get_user(None, "plc", "s3cret", b"plc")
    assert users.get_user(None, "scada", "v1ew", b"scada")
    for number in range(wrong_passwords.MAX_IN_ALL):
        users.get_user(None, "plc", "wrong", bytes([number]))
    assert not users.get_user(None, "plc", "s3cret", b"laptop")
    assert not users.get_user(None, "plc", "s3cret", b"scada")
    assert users.get_user(None, "plc", "s3cret", b"plc")
