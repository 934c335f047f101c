"""A broker that is absent, restarted, frozen or strict."""

import logging
import subprocess
import time

import pytest

from depthgate.agent.plc.mqtt import bulk, connection
from depthgate.models.errors import InputError

SIGNALS = ("verdict", "reject", "result")


def answered(station):
    return sum(station.state.status().counts.values())


def mqtt_link(station):
    return station._links._open["mqtt"].link


def ids(plc, topic, count):
    return [result["id"] for result in plc.json(topic, count, timeout_s=90)]


def test_with_no_broker_at_start_or_after_a_restart_commands_work_soon_after_it_returns(cell):
    cell.broker.stop()
    station = cell.run()
    for _ in range(2):
        cell.until(lambda: "broker" in station.state.status().alarms)
        assert cell.until(lambda: station.state.current == "ready")
        cell.broker.start()
        back_s, plc = time.monotonic(), cell.plc()
        plc.status("ready")
        assert plc.ask("a")["verdict"] == "pass"
        assert time.monotonic() - back_s < 5
        plc.close()
        cell.broker.stop()


def test_ten_thousand_parts_without_a_broker_reach_history_only_and_memory_stays_flat(cell, monkeypatch):
    monkeypatch.setattr(bulk, "RESUBSCRIBE_S", 0)
    monkeypatch.setattr(bulk, "BATCH_EVERY_S", 0.01)
    cell.broker.stop()
    camera, sizes_mb = cell.Feed(paced=False), []
    station = cell.run("every", camera=camera)
    for count in range(1000, 10_001, 1000):
        camera.put(*[cell.picture(1)] * 1000)
        cell.until(lambda count=count: answered(station) == count)
        sizes_mb.append(cell.resident_mb())
    assert sizes_mb[-1] - sizes_mb[1] < 10
    cell.broker.start()
    sender = mqtt_link(station)._bulk
    # Its first batch has found no subscriber, so the history has to wait for one.
    cell.until(lambda: sender._batch_size == 1 and not sender._unconfirmed_history)
    plc = cell.plc()
    assert ids(plc, "history", 10_000) == list(range(1, 10_001))
    assert not any(plc.payloads[topic] for topic in SIGNALS)


def test_what_was_not_sent_reaches_history_after_the_station_restarts(cell):
    plc, camera = cell.plc(), cell.Feed(paced=False)
    station = cell.run("every", camera=camera.put(cell.picture(1), cell.picture(1)))
    cell.until(lambda: len(plc.payloads["result"]) == 2)
    station.end()
    station = cell.run("every", camera=camera.put(*[cell.picture(2)] * 3), mqtt={"port": cell.free_port()})
    cell.until(lambda: answered(station) == 3)
    station.end()
    cell.run("every", camera=camera.put(cell.picture(1)))
    history, live = ids(plc, "history", 3), ids(plc, "result", 3)
    assert [result["verdict"] for result in plc.json("history")] == ["reject"] * 3
    assert live[1] < history[0] < history[1] < history[2] < live[2]


@pytest.mark.parametrize("protocol", ["3.1.1", "5"])
def test_a_frozen_broker_passes_on_nothing_late_when_it_thaws(cell, protocol):
    plc, camera = cell.plc(), cell.Feed()
    station = cell.run("every", camera=camera, trigger={"deadline_ms": 400}, mqtt={"protocol": protocol})
    camera.put(cell.picture(1))
    plc.json("result", 1)
    cell.until(lambda: not mqtt_link(station)._bulk._held_back)  # the broker has confirmed it
    cell.broker.freeze()
    for count in range(2, 22):
        camera.put(cell.picture(2))
        cell.until(lambda count=count: answered(station) == count)
    past_every_deadline_s = time.monotonic() + 0.5
    cell.until(lambda: "broker" in station.state.status().alarms and time.monotonic() > past_every_deadline_s)
    cell.broker.thaw()
    assert sorted(set(cell.until(lambda: len(got := set(ids(plc, "history", 20))) >= 20 and got))) == list(range(2, 22))
    assert [len(plc.payloads[topic]) for topic in SIGNALS] == [1, 1, 1]
    cell.until(lambda: not station.state.status().alarms)
    camera.put(cell.picture(1))
    assert ids(plc, "result", 2) == [1, 22]
    assert cell.plc().status("ready")


def test_two_stations_with_one_name_both_raise_an_alarm_until_one_goes(cell):
    first, second = cell.run(), cell.run(state_dir="other")
    for station in (first, second):
        cell.until(lambda station=station: "duplicate_station" in station.state.status().alarms)
        assert station.state.current == "fault"
    second.end()
    cell.until(lambda: first.state.current == "ready")
    assert cell.plc().status("ready")["alarms"] == {}


def test_a_broker_that_speaks_only_3_1_1_is_found_out(bare_cell, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_S", 1.0)  # for which it waits in vain for an answer in version 5
    import asyncio
    import threading

    from amqtt.broker import Broker

    cell, loop, port = bare_cell, asyncio.new_event_loop(), bare_cell.free_port()
    threading.Thread(target=loop.run_forever, daemon=True).start()

    async def start():
        listeners = {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}}
        broker = Broker({"listeners": listeners, "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {}}})
        await broker.start()
        return broker

    broker = asyncio.run_coroutine_threadsafe(start(), loop).result()
    cell.endings.append(lambda: asyncio.run_coroutine_threadsafe(broker.shutdown(), loop).result(20))
    plc = cell.plc(port, version_5=False)
    cell.run(mqtt={"port": port})
    plc.status("ready")
    assert plc.ask("a")["verdict"] == "pass"


@pytest.mark.parametrize("kept", ["password", "password_file", "password_credential", "wrong"])
def test_a_password_works_from_each_place_and_is_never_shown(bare_cell, program, monkeypatch, caplog, kept):
    cell, secret = bare_cell, "s3cret: #ü"
    subprocess.run([program("mosquitto_passwd"), "-b", "-c", cell.folder / "users", "gate", secret], check=True)
    cell.start_broker(f"password_file {cell.folder / 'users'}")
    (cell.folder / "secret").write_text(f"{secret}\r\n", "utf-8-sig")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(cell.folder))
    caplog.set_level(logging.DEBUG)
    login = {"password": {"password": secret}, "wrong": {"password": f"{secret}!"}}.get(kept, {kept: "secret"})
    plc, station = cell.plc(login=("gate", secret)), cell.run(mqtt={"username": "gate", **login})
    if kept == "wrong":
        assert "refused" in station.state.status().alarms["broker"]
    else:
        plc.status("ready")
        assert plc.ask("a")["verdict"] == "pass"
    assert "s3cret" not in f"{caplog.text} {station.state.status()} {station.state.config}"


@pytest.fixture(scope="module")
def keys(tmp_path_factory, program):
    """Each certificate signs itself."""
    folder = tmp_path_factory.mktemp("keys")
    for name in ("broker", "station"):
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -addext subjectAltName=IP:127.0.0.1"
        files = f"-subj /CN={name} -keyout {name}.key -out {name}.crt"
        subprocess.run([program("openssl"), *request.split(), *files.split()], cwd=folder, check=True)
    return {
        f"{name}.{kind}": str(folder / f"{name}.{kind}") for name in ("broker", "station") for kind in ("key", "crt")
    }


@pytest.mark.parametrize("flaw", [None, "no certificate", "unknown signer", "other name"])
def test_tls_checks_the_broker_and_shows_the_client_certificate(bare_cell, keys, flaw):
    cell = bare_cell
    cell.start_broker(
        f"cafile {keys['station.crt']}\ncertfile {keys['broker.crt']}\nkeyfile {keys['broker.key']}\n"
        "require_certificate true\nuse_identity_as_username true"
    )
    tls = {"ca_file": keys["broker.crt"], "cert_file": keys["station.crt"], "key_file": keys["station.key"]}
    plc = cell.plc(tls=dict(zip(("ca_certs", "certfile", "keyfile"), tls.values(), strict=True)))
    flaws = {
        "no certificate": {"tls": {"ca_file": tls["ca_file"]}},
        "unknown signer": {"tls": tls | {"ca_file": keys["station.crt"]}},
        "other name": {"host": "localhost"},
    }
    station = cell.run(camera=cell.Feed(cell.picture(2)), mqtt={"tls": tls} | flaws.get(flaw, {}))
    if flaw:
        assert "broker" in station.state.status().alarms
    else:
        plc.status("ready")
        assert plc.ask("a")["verdict"] == "reject"
        assert cell.until(lambda: plc.payloads["map"])


@pytest.mark.parametrize(
    ("mqtt", "cause"),
    [
        ({"host": "plant-broker.invalid"}, "allow_remote_replay"),
        ({"tls": {"ca_file": "gone.pem"}}, "gone.pem: no such file"),
        ({"tls": {"ca_file": "station.yaml"}}, "station.yaml: not a PEM certificate"),
        ({"username": "gate", "password_file": "gone"}, "gone: No such file"),
    ],
)
def test_what_could_never_connect_is_refused_before_the_start(bare_cell, mqtt, cause):
    from depthgate.agent.config import read_station_file
    from depthgate.agent.station.station import Station

    with pytest.raises(InputError, match=cause):
        Station(read_station_file(bare_cell.write(mqtt=mqtt)))


def test_a_trigger_that_a_frozen_broker_held_back_gets_no_verdict(cell):
    plc = cell.plc()
    station = cell.run(trigger={"deadline_ms": 1000})
    plc.status("ready")
    cell.broker.freeze()
    plc.send("cmd/trigger", {"part_id": "old"})
    probe = mqtt_link(station)._connection.probe
    cell.until(lambda: probe.stalled_s() > 1)
    cell.broker.thaw()
    assert "stood still" in plc.json("cmd/reply", 1)[0]["error"]
    cell.until(lambda: probe.stalled_s() < 0.1)
    assert plc.ask("new")["part_id"] == "new"
    assert len(plc.payloads["verdict"]) == 1


def test_a_namesake_passes_no_part(cell):
    plc, stations = cell.plc(), (cell.run(), cell.run(state_dir="other"))
    cell.until(lambda: all("duplicate_station" in station.state.status().alarms for station in stations))
    plc.ask("a")
    assert [result["reason"] for result in plc.json("result", 2)] == ["not_ready"] * 2


def test_verdicts_that_the_acl_denies_raise_an_alarm_and_go_to_history(bare_cell):
    cell, topics = bare_cell, ("status", "history", "cmd/#")
    (cell.folder / "acl").write_text("".join(f"topic readwrite depthgate/line1/{topic}\n" for topic in topics))
    cell.start_broker(f"allow_anonymous true\nacl_file {cell.folder / 'acl'}")
    plc = cell.plc()
    cell.run("every", camera=cell.Feed(paced=False).put(cell.picture(1)))
    assert ids(plc, "history", 1) == [1]
    assert "line1/verdict" in plc.status(alarm="broker_refuses")["alarms"]["broker_refuses"]


def test_a_reload_to_another_prefix_leaves_no_ready_behind(cell):
    plc, station = cell.plc(), cell.run()
    plc.status("ready")
    station.reload(cell.write(mqtt={"prefix": "moved"}))
    assert plc.status("stopped")
