"""`depthgate run` as a process: signals, crashes, the disk and the engine cache."""

import errno
import json
import os
import random
import resource
import shutil
import signal
import socket
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from depthgate.agent.config import read_station_file
from depthgate.agent.record import database, ids
from depthgate.agent.station.station import Station
from depthgate.calibration.calibrate import Options, calibrate
from depthgate.calibration.datasets import read_frames
from depthgate.calibration.samples import Samples
from depthgate.models import runtimes
from depthgate.models.errors import InputError
from depthgate.models.runtimes import prime_cache
from depthgate.models.runtimes.cache import EngineCache, read_engine

from engines import constant_engine
from station_rig import short_training


@pytest.fixture
def replay(cookie_set, cookie_recipe):
    return {"recipe": str(cookie_recipe), "camera": {"source": str(cookie_set / "test" / "good"), "loop": True}}


def finish(process):
    out, err = process.communicate(timeout=200)
    return process.returncode, out, err


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_status_shows_a_running_station_and_a_signal_stops_it_cleanly(cell, replay, stop):
    cell.write(**replay, state_dir="far/" * 40)  # longer than a socket's path may be
    plc, process = cell.plc(), cell.spawn("run")
    plc.status("ready")
    plc.ask("a")
    shown = json.loads(finish(cell.spawn("status", "--json"))[1])
    assert (shown["state"], sum(shown["counts"].values()), shown["runtime"]) == ("ready", 1, "cpu")
    assert "line1: ready" in finish(cell.spawn("status"))[1]
    process.send_signal(stop)
    code, _, log = finish(process)
    assert (code, "Traceback" in log) == (0, False)
    assert cell.plc().status()["state"] == "stopped"
    code, _, said = finish(cell.spawn("status"))
    assert (code, said.count("\n"), "no station is running" in said) == (1, 1, True)


def test_a_reload_takes_a_good_file_keeps_the_old_for_a_bad_one_and_tells_systemd(cell, replay, cookie_recipe):
    with closing(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)) as systemd:
        systemd.bind(address := f"\0depthgate-test-{os.getpid()}")
        cell.write(**replay)
        plc, process = cell.plc(), cell.spawn("run", env=os.environ | {"NOTIFY_SOCKET": f"@{address[1:]}"})
        told = []

        def reload(**keys):
            cell.write(**replay | keys)
            told.clear()
            process.send_signal(signal.SIGHUP)
            while not (any(text.startswith(b"RELOADING") for text in told) and told[-1] == b"READY=1"):
                told.append(systemd.recv(1000))

        systemd.settimeout(60)
        while systemd.recv(1000) != b"STATUS=ready":
            pass
        (cell.folder / "cut.recipe").write_bytes(cookie_recipe.read_bytes()[:5000])
        for bad in ({"nonsense": 1}, {"recipe": "cut.recipe"}, {"station": "other"}, {"camera": {"source": "gone"}}):
            reload(**bad, recipe_number=5)
            assert plc.status(alarm="config")
            assert cell.until(lambda: (r := plc.ask("a"))["score"] is not None and r)["recipe_number"] == 1
        assert "gone" in finish(cell.spawn("status"))[1]
        shutil.copy(cookie_recipe, cell.folder / "second.recipe")
        reload(recipe="second.recipe", recipe_number=2, mqtt={"maps": "all"})
        cell.until(lambda: (status := plc.status())["recipe"] == "second" and status["state"] == "ready")
        result = plc.ask("b")
        assert (result["recipe"], result["recipe_number"], plc.status()["alarms"]) == ("second", 2, {})
        assert cell.until(lambda: plc.ask("c") and plc.payloads["map"])  # their own connection may come up later


def test_after_kill_9_the_will_says_so_the_record_is_whole_and_no_id_is_used_twice(cell, replay):
    cell.write("every", **replay)
    plc, moments = cell.plc(), random.Random(0)
    for _ in range(3):
        heard, process = len(plc.payloads["result"]), cell.spawn("run")
        plc.json("result", heard + moments.randint(3, 12), timeout_s=60)
        process.kill()
        plc.status("offline")
        with closing(sqlite3.connect(cell.folder / "state" / "record" / database.NAME)) as record:
            assert record.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    used = [result["id"] for result in plc.json("result")]
    assert used == sorted(set(used))


def test_a_second_station_cannot_share_a_state_folder(cell):
    first = cell.run()
    with pytest.raises(InputError, match="another station is running"):
        Station(first.state.config, cell.StandIn(), cell.Feed()).run()


def test_with_a_full_disk_verdicts_go_on_and_an_alarm_is_raised(cell, replay):
    cell.write(**replay)
    plc, process = cell.plc(), cell.spawn("run")
    plc.status("ready")
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))  # every write now fails
    assert all(plc.ask(str(number))["score"] is not None for number in range(5))
    plc.status("ready", "disk")
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    cell.until(lambda: plc.ask("later") and not plc.status()["alarms"])


def test_with_a_read_only_disk_verdicts_go_on_and_an_alarm_is_raised(cell, monkeypatch):
    def refuse(*_, **__):  # permissions would not stop root
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    monkeypatch.setattr(os, "mkdir", refuse)
    monkeypatch.setattr(ids, "_write", refuse)
    plc = cell.plc()
    cell.run(camera=cell.Feed(cell.picture(2)))
    assert "Read-only" in plc.status("ready", "disk")["alarms"]["disk"]
    assert [plc.ask(part_id)["verdict"] for part_id in "abc"] == ["reject"] * 3


def test_a_stop_does_not_wait_for_an_engine_build(cell, replay):
    cell.write(**replay)
    plc, process = cell.plc(), cell.spawn("run", env=os.environ | {"DEPTHGATE_CACHE": str(cell.folder / "engines")})
    plc.status("starting")
    assert plc.ask("early")["reason"] == "not_ready"
    process.terminate()
    assert process.wait(30) == 0
    assert plc.status("stopped")["runtime"] is None


NO_NETWORK = """
import sys
def guard(event, arguments):
    if event == "socket.getaddrinfo" or (event == "socket.connect" and arguments[0].family > 1):
        open({log!r}, "a").write(f"{{event}} {{arguments}}")
        raise OSError(101, "Network is unreachable")
sys.addaudithook(guard)
"""


def test_with_no_network_and_no_caches_it_runs_from_the_recipe_alone(bare_cell, replay):
    cell, tried = bare_cell, bare_cell.folder / "tried"
    (cell.folder / "sitecustomize.py").write_text(NO_NETWORK.format(log=str(tried)))
    cell.write("every", mqtt=None, recipe=replay["recipe"], camera={"source": replay["camera"]["source"]})
    bare = dict.fromkeys(("HOME", "HF_HOME", "DEPTHGATE_CACHE"), str(cell.folder))
    bare["PYTHONPATH"] = os.pathsep.join(filter(None, (str(cell.folder), os.environ.get("PYTHONPATH"))))
    code, _, log = finish(cell.spawn("run", env=os.environ | bare))
    assert (code, "Building the cpu engine" in log, tried.exists()) == (0, True, False), log
    with database.reading(cell.folder / "state" / "record") as record:
        assert record.execute("SELECT count(score) FROM results").fetchone() == (8,)


@pytest.mark.parametrize("flaw", ["cut short", "another version", "constant", "constant when rebuilt"])
def test_an_unfit_engine_is_rebuilt_or_refused_and_never_served(cell, replay, recipe, monkeypatch, flaw):
    keys, find = [], EngineCache.find
    with monkeypatch.context() as patch:
        patch.setattr(EngineCache, "find", lambda cache, key: keys.append(key) or find(cache, key))
        constant = constant_engine(recipe.checks[0], runtimes.open_engine(recipe, 0, "cpu"))
    sound = {key: read_engine(EngineCache.at(None).find(key)) for key in keys}
    cache = EngineCache(cell.folder / "engines")
    for key, engine in sound.items():
        cache.write("0" * 32 if flaw == "another version" else key, constant if "constant" in flaw else engine)
        path = cache.folder / f"{key}.engine"
        if flaw == "another version":
            (cache.folder / f"{'0' * 32}.engine").rename(path)
        if flaw == "cut short":
            os.truncate(path, len(engine) // 2)
    rebuilt = [constant if flaw == "constant when rebuilt" else engine for engine in sound.values()]
    monkeypatch.setenv("DEPTHGATE_CACHE", str(cache.folder))
    monkeypatch.setattr(runtimes, "call_in_child", lambda *_: rebuilt.pop(0))  # a real build takes many seconds
    plc = cell.plc()
    if flaw == "constant when rebuilt":
        with pytest.raises(InputError, match="cannot serve it"):
            Station(read_station_file(cell.write("every", **replay))).run()
        assert not plc.payloads["result"]
    else:
        cell.run(**replay)
        plc.status("ready")
        assert (rebuilt, plc.ask("a")["score"] != plc.ask("b")["score"]) == ([], True)


@pytest.mark.parametrize("key", ["recipe", "camera"])
def test_a_bad_recipe_or_source_ends_with_one_line_that_names_it(bare_cell, replay, key):
    bare_cell.write("every", mqtt=None, **replay | {key: "gone" if key == "recipe" else {"source": "gone"}})
    code, _, said = finish(bare_cell.spawn("run"))
    assert (code, said.count("\n"), "gone" in said) == (1, 1, True)


@short_training()
def test_real_photographs_go_through_a_station_to_a_subscriber(cell, shared_data):
    figures, line = shared_data / "real" / "figure", cell.folder / "line"
    samples = Samples(read_frames(figures / "train" / "good"))
    prime_cache(calibrate(samples, Options(size="tiny", resolution=196)).recipe.write(cell.folder / "figure.recipe"))
    line.mkdir()
    for kind in ("good", "anomaly"):
        for file in sorted((figures / "test" / kind).iterdir())[:12]:
            shutil.copy(file, line / f"{kind}-{file.name}")
    cell.write("every", recipe="figure.recipe", camera={"source": str(line)})
    plc = cell.plc()
    assert finish(cell.spawn("run"))[0] == 0
    results = plc.json("result", 24)
    passed = Counter(result["frame"].split("-")[0] for result in results if result["verdict"] == "pass")
    assert (passed["good"] >= 11, passed["anomaly"] <= 1) == (True, True), passed
