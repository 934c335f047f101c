"""Every payload here is read or written by Eclipse Tahu's own code."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from depthgate.agent.inspection.pipeline import Pipeline
from depthgate.models.frame import Frame
from depthgate.models.measurement import Measurement, MeasurementSpec
from depthgate.models.verdict import CheckScore, Finding, Reason

from controllers import NODE_PATH
from line_rig import until
from station_rig import StandIn

TAHU = """
const tahu = require("sparkplug-payload").get("spBv1.0");
const plain = (key, value) => value && value.toNumber ? value.toNumber() : value;
console.log("true");
require("readline").createInterface({input: process.stdin}).on("line", line => {
    const given = JSON.parse(line);
    const made = typeof given === "string" ? tahu.decodePayload(Buffer.from(given, "hex"))
                                           : Buffer.from(tahu.encodePayload(given)).toString("hex");
    console.log(JSON.stringify(made, plain));
});
"""
PLC = {"mode": "plc", "source": "sparkplug", "deadline_ms": 60_000}


@pytest.fixture(scope="module")
def tahu(program, need):
    """tahu(hex) decodes, and tahu(payload) encodes."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([program("node"), "-e", TAHU], env=os.environ | {"NODE_PATH": NODE_PATH}, **pipes) as node:
        need(node.stdout.readline(), f"npm install --prefix {sys.prefix}/node sparkplug-payload")

        def convert(given):
            print(json.dumps(given), file=node.stdin, flush=True)
            return json.loads(node.stdout.readline())

        yield convert


class Host:
    """A SCADA host."""

    def __init__(self, port, tahu):
        self._tahu, self._heard, self._read = tahu, [], []
        subscribed = threading.Event()
        self.client = Client(CallbackAPIVersion.VERSION2)
        self.client.on_message = lambda _, __, message: self._heard.append(message)
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.connect("127.0.0.1", port)
        self.client.subscribe([(f"spBv1.0/plant/{kind}/s1", 1) for kind in ("NBIRTH", "NDATA", "NDEATH")])
        self.client.loop_start()
        assert subscribed.wait(30)

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()

    def messages(self):
        for message in self._heard[len(self._read) :]:
            payload = self._tahu(message.payload.hex())
            values = {metric["name"]: metric["value"] for metric in payload["metrics"]}
            self._read.append(payload | {"kind": message.topic.split("/")[2], "qos": message.qos, "values": values})
        return self._read

    def wait_for(self, kind, count=1):
        until(lambda: sum(message["kind"] == kind for message in self.messages()) >= count)
        return [message for message in self.messages() if message["kind"] == kind][count - 1]

    def tags(self):
        return {name: value for message in self.messages() for name, value in message["values"].items()}

    def write(self, name, value, retain=False):
        metric = {"name": name, "value": value, "type": "String" if isinstance(value, str) else "Boolean"}
        self.send(bytes.fromhex(self._tahu({"timestamp": 1, "metrics": [metric]})), retain)

    def send(self, payload, retain=False):
        self.client.publish("spBv1.0/plant/NCMD/s1", payload, 1, retain).wait_for_publish(30)


@pytest.fixture
def broker(mosquitto):
    return mosquitto()


@pytest.fixture
def port(broker):
    return broker.port


@pytest.fixture
def host(broker, port, tahu, stack):
    broker.start()
    return stack.enter_context(closing(Host(port, tahu)))


@pytest.fixture
def keys(port):
    return {"mqtt": {"port": port}, "sparkplug": {"group": "plant"}}


@pytest.fixture
def node(bare_station, keys):
    def start(**more):
        station = bare_station(**keys | more)
        return station.state, station.open_link("sparkplug")

    return start


@pytest.mark.parametrize("protocol", ["3.1.1", "5"])
def test_birth_and_a_clean_death_follow_the_specification(host, node, port, protocol):
    _, link = node(mqtt={"port": port, "protocol": protocol})
    birth = host.wait_for("NBIRTH")
    assert (host.messages()[0], birth["seq"], birth["qos"]) == (birth, 0, 0)
    assert abs(birth["timestamp"] / 1000 - time.time()) < 600
    assert all(metric["timestamp"] == birth["timestamp"] for metric in birth["metrics"])
    typed = {metric["name"]: (metric["type"], metric["value"]) for metric in birth["metrics"]}
    assert (typed["bdSeq"], typed["Node Control/Rebirth"]) == (("Int64", 0), ("Boolean", False))
    assert (typed["Result/Score"], typed["Station/State"]) == (("Double", None), ("String", "ready"))
    link.close()
    death = host.wait_for("NDEATH")
    assert (death["values"], "seq" in death, death["qos"]) == ({"bdSeq": 0}, False, 1)
    if protocol == "5":  # reason 0x04 has the broker publish the will as well
        assert host.wait_for("NDEATH", 2)["values"] == {"bdSeq": 0}
    node(mqtt={"port": port, "protocol": protocol})
    assert host.wait_for("NBIRTH", 2)["values"]["bdSeq"] == 1


def test_a_result_and_its_measurements_carry_the_time_of_the_exposure(host, node):
    state, _ = node()
    host.wait_for("NBIRTH")
    inspector = StandIn()
    inspector.recipe.measurements = (MeasurementSpec("length", "length", "mm"),)
    state.handshake.use(state.config, Pipeline(inspector, 0))
    assert host.wait_for("NBIRTH", 2)["values"]["Measurements/length/Value"] is None
    finding = Finding(Reason.OUT_OF_TOLERANCE, measurements={"length": Measurement(61.5, "mm", 59, 61)})
    state.handshake.open_ticket(Frame(None, exposed_s=time.monotonic() - 20), finding)
    message = until(lambda: next((sent for sent in host.messages() if sent["values"].get("Result/Id")), None))
    assert (message["values"]["Measurements/length/Value"], message["values"]["Measurements/length/Ok"]) == (
        61.5,
        False,
    )
    ages_ms = {metric["name"]: message["timestamp"] - metric["timestamp"] for metric in message["metrics"]}
    assert ages_ms["Result/Verdict"] == ages_ms["Measurements/length/Value"] > 19_900
    assert ages_ms["Result/Valid"] == 0


def test_each_result_is_sent_and_seq_wraps_without_a_gap(host, node):
    state, _ = node()
    birth = host.wait_for("NBIRTH")
    finding = Finding(Reason.ANOMALY, x_mm=-1.5, checks=(CheckScore("m", 3.25, 2.0),))
    for _ in range(3):
        ids = [state.handshake.open_ticket(None, finding).result.id for _ in range(100)]
        until(lambda ids=ids: host.tags()["Result/Id"] == ids[-1])
    messages, tags = host.messages(), host.tags()
    assert [message["seq"] for message in messages] == [number % 256 for number in range(len(messages))]
    changes = [message["values"] for message in messages[1:]]
    assert [values["Result/Id"] for values in changes if "Result/Id" in values] == list(range(70_000, 70_300))
    assert tags.keys() == birth["values"].keys()
    assert (tags["Result/Verdict"], tags["Result/Score"], tags["Result/X mm"]) == ("reject", 3.25, -1.5)


def test_a_rebirth_starts_seq_again_under_the_same_bdseq_with_present_values(host, node):
    state, _ = node()
    host.wait_for("NBIRTH")
    state.handshake.open_ticket(None, Finding(Reason.OK))
    host.wait_for("NDATA")
    host.write("Node Control/Rebirth", True)
    again = host.wait_for("NBIRTH", 2)
    assert (again["seq"], again["values"]["bdSeq"], again["values"]["Counts/Pass"]) == (0, 0, 1)


def test_a_broken_connection_leaves_its_will_and_the_next_has_the_next_bdseq(host, node):
    _, link = node()
    host.wait_for("NBIRTH")
    for number in (1, 2):
        link._session._client.socket().shutdown(socket.SHUT_RDWR)
        assert host.wait_for("NDEATH", number)["values"] == {"bdSeq": number - 1}
        assert host.wait_for("NBIRTH", number + 1)["values"]["bdSeq"] == number


def test_with_no_broker_it_alarms_spends_no_bdseq_and_never_sends_the_old_pass(node, broker, port, tahu, stack):
    state, _ = node()
    until(lambda: "sparkplug" in state.status().alarms)
    state.handshake.open_ticket(None, Finding(Reason.OK))
    until(lambda: state.status().drops["sparkplug"])
    broker.start()
    host = stack.enter_context(closing(Host(port, tahu)))
    until(lambda: not state.status().alarms)
    host.write("Node Control/Rebirth", True)
    values = host.wait_for("NBIRTH")["values"]
    assert (values["bdSeq"], values["Result/Verdict"], values["Result/Valid"]) == (0, None, False)


def test_retained_garbled_and_unentitled_commands_are_refused_in_words(host, node):
    host.write("Control/Trigger", "old", retain=True)
    state, _ = node(trigger=PLC | {"source": "mqtt"})
    until(lambda: "retained" in host.tags().get("Control/Refusal", ""))
    host.send(b"\xff\xff\xff")
    until(lambda: "not a Sparkplug" in host.tags()["Control/Refusal"])
    host.write("Control/Trigger", "A1")
    until(lambda: "triggers come by mqtt" in host.tags()["Control/Refusal"])
    assert not state.signals().busy


def test_a_host_triggers_and_acknowledges_through_the_real_loop(host, whole_station, keys):
    station = whole_station(trigger=PLC, **keys)
    until(lambda: host.tags().get("Station/Ready"))
    host.write("Control/Trigger", "Ø-007")
    until(lambda: host.tags()["Result/Valid"])
    assert (host.tags()["Result/Part Id"], host.tags()["Result/Score"] > 0) == ("Ø-007", True)
    host.write("Control/Acknowledge", True)
    until(lambda: not host.tags()["Result/Valid"])
    station.stop()
    host.wait_for("NDEATH")
    assert host.tags()["Station/State"] == "stopped"
