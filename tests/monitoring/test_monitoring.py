"""The shipped alert rules and dashboard, in a real Prometheus."""

import json
import re
import subprocess
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import yaml

from depthgate.agent.config import read_station_file
from depthgate.agent.config.plc import PROTOCOL_NAMES
from depthgate.agent.inspection.alarms import Alarm, link_alarm
from depthgate.agent.web.server import WebServer
from depthgate.agent.web.users import set_password
from depthgate.models.measurement import Measurement, MeasurementSpec
from depthgate.models.verdict import CheckScore, Defect, Finding, Reason

from line_rig import free_port, until
from station_rig import BareStation, Cell, StandIn

SHIPPED = Path(__file__).parents[2] / "monitoring"
RULES = {rule["alert"]: rule for rule in yaml.safe_load((SHIPPED / "alerts.yaml").read_text())["groups"][0]["rules"]}
STATIONS = "line1", "line2"
GRAFANA_VARIABLES = {"$instance": ".*", "$__rate_interval": "1m", "$__range": "8h"}

# For each alert: its series on a station where it must fire within half an hour, and on one where it must not.
READY = 'depthgate_state{state="ready",'
PASSES, REJECTS, FAULTS = (f'depthgate_verdicts_total{{verdict="{name}",' for name in ("pass", "reject", "fault"))
CASES = {
    "DepthgateDown": {"up{": ("1x5 0x25", "1x29 0")},
    "DepthgateNotReady": {READY: ("1x5 0x25", "1x29 0")},
    "DepthgateStalled": {"depthgate_heartbeat_total{": ("5x30", "5x30"), READY: ("1x30", "0x30")},
    "DepthgateRestarting": {"process_start_time_seconds{": ("1x25 2+1x4", "1x25 2x4")},
    "DepthgateLinkDown": {'depthgate_alarm{alarm="broker",': ("0x27 1x2", "0x29 1")},
    "DepthgateAlarm": {'depthgate_alarm{alarm="disk",': ("0x20 1x9", "0x27 1x2")},
    "DepthgateFaults": {FAULTS: ("0+5x30", "0+1x30"), PASSES: ("0+95x30", "0+1x30")},
    "DepthgateRejects": {REJECTS: ("0+20x30", "0+5x30"), PASSES: ("0+80x30", "0+95x30")},
    "DepthgateNearDeadline": {
        'depthgate_age_seconds_bucket{le="0.1",': ("0+9x30", "0+9x30"),
        'depthgate_age_seconds_bucket{le="+Inf",': ("0+9x30", "0+9x30"),
        "depthgate_deadline_seconds{": ("0.11x30", "0.5x30"),
    },
    "DepthgateLosingResults": {'depthgate_drops_total{queue="record",': ("0x25 3x4", "3x30")},
}


def promtool_test(alert):
    series = [
        {"series": f'{start}job="depthgate",instance="{station}"}}', "values": values}
        for start, both in CASES[alert].items()
        for station, values in zip(("sick", "sound"), both, strict=True)
    ]
    firing = f'count by (instance) (ALERTS{{alertname="{alert}",alertstate="firing"}})'
    expected = {"expr": firing, "eval_time": "30m", "exp_samples": [{"labels": '{instance="sick"}', "value": 1}]}
    return {"name": alert, "interval": "1m", "input_series": series, "promql_expr_test": [expected]}


def test_each_alert_fires_for_a_sick_station_and_not_for_a_sound_one(program, tmp_path):
    tests = {"rule_files": [str(SHIPPED / "alerts.yaml")], "tests": list(map(promtool_test, RULES))}
    (tmp_path / "tests.yaml").write_text(yaml.safe_dump(tests))
    done = subprocess.run(
        [program("promtool"), "test", "rules", tmp_path / "tests.yaml"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_alarm_of_every_protocol_counts_as_a_link_that_is_down():
    [links], [others] = (
        re.findall(r'~"(.*)"', RULES[name]["expr"]) for name in ("DepthgateLinkDown", "DepthgateAlarm")
    )
    assert links == others
    assert set(map(link_alarm, PROTOCOL_NAMES)) <= set(links.split("|"))


def served_station(folder, stack):
    """It asks for a login, as one does that is reached over the network."""
    folder.mkdir()
    web = {"port": free_port(), "names": ["station.test"]}
    config = read_station_file(Cell(folder).write("every", mqtt=None, station=folder.name, web=web))
    set_password(config.state_dir, "prometheus", "correct horse", "viewer")
    station = stack.enter_context(closing(BareStation(config, record=True)))
    inspector = StandIn()
    inspector.recipe.measurements = (MeasurementSpec("length", "length", "mm", 59, 61),)
    station.state.handshake.use(config, SimpleNamespace(recipe=inspector.recipe, inspector=inspector))
    station.state.alarms.set(Alarm.BRIGHTNESS, "darker")
    stack.enter_context(closing(WebServer(station.state, station.commands)))
    return station


def run_parts(station):
    scratch = Defect(1, 1, 9, None, None, None, 2.0, "colour", kind="scratch", appearance="darker")
    measured = {"length": Measurement(60, "mm", 59, 61)}
    for reason, score, defects in (Reason.OK, 0.5, ()), (Reason.ANOMALY, 2.0, (scratch,)), (Reason.BUSY, 0.5, ()):
        finding = Finding(reason, checks=(CheckScore("m", score, 1.0),), defects=defects, measurements=measured)
        station.state.handshake.open_ticket(None, finding)
    station.state.handshake.heartbeat += 1


@pytest.fixture(scope="module")
def ask(program, tmp_path_factory):
    """ask(path, **keys): the answer of a Prometheus that has the shipped settings, and scrapes two running stations."""
    folder, address = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{free_port()}"

    def answer(path, **keys):
        with urlopen(f"http://{address}/api/v1/{path}?{urlencode(keys)}") as response:
            return json.load(response)["data"]

    def has_seen_rejects_come():
        for station in stations:
            run_parts(station)
        with suppress(OSError):
            return len(answer("query", query="increase(depthgate_defects_total[1m]) > 0")["result"]) == len(stations)

    with ExitStack() as stack:
        stations = [served_station(folder / name, stack) for name in STATIONS]
        settings = yaml.safe_load((SHIPPED / "prometheus.yaml").read_text())
        settings |= {"global": {"scrape_interval": "1s"}, "rule_files": [str(SHIPPED / "alerts.yaml")]}
        for target, station in zip(settings["scrape_configs"][0]["static_configs"], stations, strict=True):
            target["targets"] = [f"127.0.0.1:{station.state.config.web.port}"]
        (folder / "prometheus.yaml").write_text(yaml.safe_dump(settings))
        (folder / "depthgate.password").write_text("correct horse")
        options = "--config.file=prometheus.yaml", "--storage.tsdb.path=data", f"--web.listen-address={address}"
        server = stack.enter_context(
            subprocess.Popen([program("prometheus"), *options, "--log.level=error"], cwd=folder)
        )
        stack.callback(server.kill)
        until(has_seen_rejects_come, 120, every_s=0.25)
        yield answer


@pytest.mark.parametrize(
    "panel", json.loads((SHIPPED / "dashboard.json").read_text())["panels"], ids=lambda panel: panel["title"]
)
def test_every_query_of_the_dashboard_gives_numbers_for_each_station(ask, panel):
    for target in panel["targets"]:
        for station in STATIONS:
            variables = GRAFANA_VARIABLES | {"$instance": station}
            series = ask("query", query=re.sub(r"\$\w+", lambda name: variables[name[0]], target["expr"]))["result"]  # noqa: B023
            assert series
            for found in series:
                assert found["value"][1] != "NaN"
                assert found["metric"].get("instance", station) == station
                assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= found["metric"].keys()


def test_the_dashboard_offers_both_stations(ask):
    variable = json.loads((SHIPPED / "dashboard.json").read_text())["templating"]["list"][1]
    selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
    assert ask(f"label/{label}/values", **{"match[]": selector}) == list(STATIONS)


def test_every_series_that_a_rule_reads_is_one_that_stations_give(ask):
    expressions = " ".join(rule["expr"] for rule in RULES.values())
    for selector in set(re.findall(r"\b(?:depthgate_\w+|process_\w+|up)(?:{.*?})?", expressions)):
        assert {found["metric"]["instance"] for found in ask("query", query=selector)["result"]} == set(STATIONS), (
            selector
        )
