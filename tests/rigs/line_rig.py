"""A Mosquitto on a free loopback port, and a subscriber, for the station's benchmarks and tests."""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path

from paho.mqtt.client import Client, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion


def until(condition, timeout_s=30, every_s=0.005):
    give_up_s = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > give_up_s:
            raise TimeoutError(f"waited {timeout_s} s in vain")
        time.sleep(every_s)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Mosquitto:
    def __init__(self, folder, settings="allow_anonymous true"):
        self.port, self._file, self._process = free_port(), folder / "mosquitto.conf", None
        self._file.write_text(
            f"user {getpass.getuser()}\nset_tcp_nodelay true\nmax_queued_messages 100000\nlog_dest none\n"
            f"listener {self.port} 127.0.0.1\n{settings}\n"
        )

    def start(self):
        program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
        self._process = subprocess.Popen([program, "-c", self._file])
        until(self._listens)
        return self

    def stop(self, how=signal.SIGKILL):
        if self._process:
            self._process.send_signal(how)
            self._process.wait()

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def _listens(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True


@contextmanager
def scratch_broker():
    """A folder, and a broker that keeps its sessions there through a restart."""
    with tempfile.TemporaryDirectory() as name:
        broker = Mosquitto(Path(name), f"allow_anonymous true\npersistence true\npersistence_location {name}/").start()
        try:
            yield Path(name), broker
        finally:
            broker.stop()


@contextmanager
def mosquitto_sub(folder, port, qos):
    """Yields a list that holds, afterwards, (time, topic, payload) of each signal. It is a process of its own."""
    heard, path = [], folder / "heard"
    topics = [word for topic in ("verdict", "result", "history", "end") for word in ("-t", f"depthgate/line1/{topic}")]
    command = ["mosquitto_sub", "-p", str(port), "-q", str(qos), "-c", "-i", "plc", "--nodelay", "-F", "%U %t %p"]
    with path.open("w") as file, subprocess.Popen([*command, *topics], stdout=file) as process:

        def catch_up(word):
            def has_it():
                subprocess.run(["mosquitto_pub", "-p", str(port), "-t", topics[-1], "-m", word], check=True)
                time.sleep(0.2)
                return path.read_text().endswith(f"{word}\n")

            until(has_it)

        try:
            catch_up("first")
            yield heard
            catch_up("last")
        finally:
            process.terminate()
    for at_s, topic, payload in (line.split(" ", 2) for line in path.read_text().splitlines()):
        heard.append((float(at_s), topic.rpartition("/")[2], payload))


def station_keys(recipe, port, camera, **keys):
    fixed = {"station": "line1", "recipe": str(Path(recipe).absolute()), "camera": camera, "web": {"port": 0}}
    return fixed | keys | {"mqtt": {"port": port} | keys.get("mqtt", {})}


class Plc:
    """Hears every topic of one station, and when."""

    def __init__(self, port, station="line1", login=None, tls=None, version_5=True, topics=("#",)):
        self.payloads, self.heard_at, self.retained = defaultdict(list), defaultdict(list), []
        self._root, self._subscribed = f"depthgate/{station}/", threading.Event()
        self.client = client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5 if version_5 else MQTTv311)
        client.on_connect = lambda *_: client.subscribe([(self._root + topic, 0) for topic in topics])
        client.on_subscribe = lambda *_: self._subscribed.set()
        client.on_socket_open = lambda _, __, link: link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.on_message = self._hear
        client.username_pw_set(*(login or (None,)))
        if tls:
            client.tls_set(**tls)
        client.connect("127.0.0.1", port, keepalive=300)
        client.loop_start()
        until(self._subscribed.is_set)

    def send(self, topic, payload, retain=False):
        text = json.dumps(payload) if isinstance(payload, dict) else payload
        return self.client.publish(self._root + topic, text, qos=int(retain), retain=retain)

    def json(self, topic, count=0, timeout_s=30):
        """All that came on a topic, once there are `count`."""
        until(lambda: len(self.payloads[topic]) >= count, timeout_s)
        return [json.loads(payload) for payload in list(self.payloads[topic])]

    def status(self, state=None, alarm=None):
        """The latest status, once it has that state or alarm."""

        def latest():
            status = json.loads(self.payloads["status"][-1]) if self.payloads["status"] else None
            fits = status and state in (None, status["state"]) and alarm in (None, *status.get("alarms", ()))
            return fits and status

        try:
            return until(latest, 60)
        except TimeoutError:
            raise TimeoutError(f"the last status was {self.payloads['status'][-1:]}") from None

    def ask(self, part_id, **more):
        """Trigger, and wait for the result."""
        before = len(self.payloads["result"])
        self.send("cmd/trigger", {"part_id": part_id, **more})
        until(lambda: len(self.payloads["result"]) > before)
        return json.loads(self.payloads["result"][before])

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()

    def _hear(self, client, userdata, message):
        topic = message.topic.removeprefix(self._root)
        self.heard_at[topic].append(time.time())
        self.payloads[topic].append(message.payload)
        if message.retain:
            self.retained.append(topic)
