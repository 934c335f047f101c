"""What a protocol may do through its port."""

import pytest

from depthgate.agent.config.plc import PROTOCOL_NAMES
from depthgate.agent.inspection.alarms import Alarm
from depthgate.agent.inspection.port import LabelRequest, ProductRequest, Refused, TriggerRequest
from depthgate.agent.plc import PROTOCOLS
from depthgate.models.verdict import Finding, Reason

MODBUS = {"clients": ["127.0.0.1"]}


def test_every_protocol_has_its_section_and_its_driver():
    assert tuple(PROTOCOLS) == PROTOCOL_NAMES


def test_no_link_triggers_outside_plc_mode(bare_station):
    with pytest.raises(Refused, match="takes no triggers"):
        bare_station(trigger={"mode": "free"}).port("mqtt").trigger(TriggerRequest())


def test_only_the_configured_link_gives_commands(bare_station):
    station = bare_station(trigger={"mode": "plc", "source": "modbus"}, changeover={"source": "modbus"}, modbus=MODBUS)
    port = station.port("mqtt")
    for command, cause in (
        (lambda: port.trigger(TriggerRequest()), "triggers come by modbus, not mqtt"),
        (port.acknowledge, "acknowledged by modbus, not mqtt"),
        (lambda: port.set_label(LabelRequest(label="a")), "label comes by modbus, not mqtt"),
        (lambda: port.select_product(ProductRequest(number=1)), r"changeover\.source"),
    ):
        with pytest.raises(Refused, match=cause):
            command()
    assert (port.signals().busy, port.status().label, station.requests.pending) == (False, None, None)


@pytest.mark.parametrize(("shadow", "signalled"), [(False, 1), (True, 0)])
def test_in_shadow_mode_a_link_gets_results_but_nothing_to_signal(bare_station, shadow, signalled):
    station, verdicts, results = bare_station(shadow=shadow), [], []
    port = station.port("modbus")
    port.on_verdict(lambda result, send_by_s: verdicts.append(result))
    port.on_result("log", results.append)
    station.state.handshake.open_ticket(None, Finding(Reason.OK))
    signals = port.signals()
    assert (len(results), len(verdicts)) == (1, signalled)
    assert (signals.ready, signals.result is not None) == (not shadow, not shadow)


def test_a_closed_link_leaves_no_alarm_and_no_listener(bare_station):
    station, heard = bare_station(), []
    port = station.port("modbus")
    port.on_verdict(lambda *verdict: heard.append(verdict))
    port.on_result("log", heard.append)
    port.report_link("the port is taken")
    port.report_alarm(Alarm.DUPLICATE_STATION, "twice")
    assert port.status().alarms == {"modbus": "the port is taken", "duplicate_station": "twice"}
    port.close()
    port.report_link("from a thread that ends late")
    station.state.handshake.open_ticket(None, Finding(Reason.OK))
    assert (port.status().alarms, heard) == ({}, [])
