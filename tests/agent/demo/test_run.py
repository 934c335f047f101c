import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from depthgate.agent.demo.run import run_belt
from depthgate.models.inspector import Inspector

VERDICT = re.compile(r"^ *(\d+)  (pass|reject|fault) ", re.MULTILINE)


def complaints(errors):
    return [line for line in errors.splitlines() if line and not line.endswith(("...", "%"))]


@pytest.fixture
def demo(tmp_path):
    """Runs the command with `tmp_path` as its working, temporary and engine folder."""
    started = []

    def start(parts):
        command = [Path(sys.executable).with_name("depthgate"), "demo", "--parts", str(parts)]
        env = os.environ | {"TMPDIR": str(tmp_path), "DEPTHGATE_CACHE": str(tmp_path / "engines")}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, cwd=tmp_path, env=env, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def test_each_part_gets_one_verdict_through_the_broker_and_nothing_is_left(demo, tmp_path):
    process = demo(30)
    out, errors = process.communicate()
    print(out)
    assert (process.returncode, complaints(errors)) == (0, [])
    assert "simulated" in out
    assert re.search(r"page is at http://127\.0\.0\.1:\d+/", out)
    assert [int(number) for number, _ in VERDICT.findall(out)] == list(range(1, 31))
    caught, bad, passed, good = map(int, re.search(r"caught (\d+) of (\d+).*\n.*passed (\d+) of (\d+)", out).groups())
    assert bad + good == 30
    assert caught == out.count(" caught\n") >= bad / 2
    assert passed >= good - 2
    assert list(tmp_path.iterdir()) == []


def test_ctrl_c_during_calibration_is_clean(demo, tmp_path):
    process = demo(5)
    assert process.stderr.readline() == "Rendering...\n"
    process.send_signal(signal.SIGINT)
    _, errors = process.communicate()
    assert (process.returncode, complaints(errors)) == (130, [])
    assert list(tmp_path.iterdir()) == []


def test_ctrl_c_on_a_running_belt_stops_the_station_and_the_broker(cookie_recipe, tmp_path):
    def say(line):
        if VERDICT.match(line):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_belt(tmp_path, Inspector.open(cookie_recipe, "cpu"), 1000, say)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith(("station", "broker", "playback"))]
