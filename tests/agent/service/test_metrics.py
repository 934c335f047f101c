import socket
from contextlib import closing, suppress
from http.client import HTTPConnection

from prometheus_client.parser import text_string_to_metric_families

from depthgate.agent.inspection.alarms import Alarm
from depthgate.agent.service.metrics import Metrics
from depthgate.agent.web.server import WebServer
from depthgate.models.verdict import CheckScore, Finding, Reason

from line_rig import until


def parsed(text):
    samples = (sample for family in text_string_to_metric_families(text.decode()) for sample in family.samples)
    return {(sample.name.removeprefix("depthgate_"), *sample.labels.values()): sample.value for sample in samples}


def scrape(port):
    with suppress(ConnectionError), closing(HTTPConnection("127.0.0.1", port, timeout=30)) as web:
        web.request("GET", "/metrics")
        return parsed(web.getresponse().read())


def test_counts_stages_drops_and_alarms_are_shown(bare_station):
    state = bare_station(recipe='a"b\\c.recipe').state
    metrics = Metrics(state)
    for score in (3.0, float("nan")):
        finding = Finding(Reason.ANOMALY, checks=(CheckScore("m", score, 2.0),), stages_ms={"graph": 15.0})
        state.handshake.open_ticket(None, finding)
    state.events.count_drop("maps", 3)
    state.alarms.set(Alarm.CAMERA, "gone")
    shown = parsed(metrics.text())
    assert (shown["verdicts_total", "anomaly", "reject"], shown["verdicts_total", "ok", "pass"]) == (2, 0)
    assert (shown["stage_seconds_bucket", "0.01", "graph"], shown["stage_seconds_bucket", "0.02", "graph"]) == (0, 2)
    assert (shown["score_ratio_sum",], shown["drops_total", "maps"]) == (1.5, 3)
    assert (shown["alarm", "camera"], shown["alarm", "disk"], shown["state", "fault"]) == (1, 0, 1)
    assert any(key[0] == "station_info" and 'a"b\\c' in key for key in shown)


def test_stalled_clients_keep_nobody_out_and_closing_frees_the_port(bare_station, port, stack):
    station = bare_station(web={"port": port})
    server = stack.enter_context(closing(WebServer(station.state, station.commands)))
    until(lambda: scrape(port))
    for _ in range(10):
        stack.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(b"GET /metr")
    assert scrape(port)["state", "ready"] == 1
    server.close()
    until(lambda: scrape(port) is None)


def test_a_busy_port_alarms_while_the_real_loop_goes_on_and_is_taken_once_free(whole_station, port, monkeypatch):
    monkeypatch.setattr("depthgate.agent.plc.listen.RETRY_S", 0.1)
    with socket.create_server(("127.0.0.1", port)):
        state = whole_station(web={"port": port}).state
        until(lambda: sum(state.status().counts.values()) >= 2 and "web" in state.status().alarms)
        assert state.current == "ready"
    shown = until(lambda: scrape(port))
    assert shown["stage_seconds_count", "graph"] >= 2
    assert shown["alarm", "web"] == 0
