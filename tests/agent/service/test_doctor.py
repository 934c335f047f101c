import json
import subprocess
import time
from contextlib import closing
from dataclasses import replace

import pytest

from depthgate.agent.record.state_folder import StateFolderLock
from depthgate.agent.service import doctor
from depthgate.agent.service.install import COMMAND
from depthgate.calibration.datasets import read_frames, write_frame
from depthgate.models.recipe import MadeFor, Recipe
from depthgate.models.runtimes import probe

LIVE = {"source": "realsense", "warm_up_frames": 0}


@pytest.fixture
def examine(configure, cookie_set, cookie_recipe):
    def run(**keys):
        sound = {"recipe": str(cookie_recipe), "camera": {"source": str(cookie_set / "test" / "good")}}
        diagnoses = {diagnosis.check: diagnosis for diagnosis in doctor.examine(configure(**sound | keys))}
        assert all(bool(diagnosis.mend) == (diagnosis.level != "ok") for diagnosis in diagnoses.values())
        return diagnoses

    return run


def failed(diagnoses):
    return {name: diagnosis.found for name, diagnosis in diagnoses.items() if diagnosis.level == "failed"}


def test_a_sound_station_passes_every_check_and_nothing_is_written(examine, mosquitto, tmp_path):
    port = mosquitto().start().port
    diagnoses = examine(mqtt={"port": port})
    assert list(diagnoses) == ["camera", "usb", "runtime", "recipe", "optics", "broker", "disk", "clock", "backup"]
    assert not failed(diagnoses)
    assert not (tmp_path / "state").exists()


@pytest.mark.parametrize(
    ("keys", "check", "words"),
    [
        ({"camera": {"source": "absent"}}, "camera", "no such file"),
        ({"camera": LIVE | {"serial": "absent"}}, "camera", "attached"),
        ({"recipe": "station.yaml"}, "recipe", "station.yaml"),
        ({"recipe": "absent.recipe"}, "recipe", "absent.recipe"),
        ({"state_dir": "station.yaml/state"}, "disk", "not a folder"),
        ({"record": {"min_free_mb": 1e15}}, "disk", "min_free_mb"),
    ],
)
def test_each_fault_is_named_under_its_own_check(examine, keys, check, words):
    found = failed(examine(**keys))
    assert list(found) == [check]
    assert words in found[check]


def test_a_broker_that_is_down_is_told_from_one_that_refuses_the_login(examine, mosquitto):
    broker = mosquitto("allow_anonymous false")
    mqtt = {"port": broker.port, "username": "line", "password": "hunter2"}
    assert "Connection refused" in failed(examine(mqtt=mqtt))["broker"]
    broker.start()
    found = failed(examine(mqtt=mqtt))["broker"]
    assert "Not authorized" in found
    assert "hunter2" not in found


def test_a_runtime_without_its_gpu_and_a_clock_that_was_never_set_fail(examine, monkeypatch):
    monkeypatch.setattr("depthgate.models.runtimes.hardware.has_gpu", lambda: False)
    monkeypatch.setattr(doctor, "EPOCH_S", time.time() + 1e6)
    assert list(failed(examine(runtime="tensorrt"))) == ["runtime", "clock"]


@pytest.mark.parametrize(
    ("runtime", "working", "level", "words"),
    [
        ("tensorrt", {"tensorrt": "tensorrt"}, "ok", "passed the golden check"),
        ("tensorrt", {"tensorrt": "tensorrt32"}, "warning", "tensorrt32"),
        ("tensorrt", {"cuda": "cuda"}, "failed", "libcudss.so.0"),
        ("auto", {"cuda": "cuda"}, "warning", "libcudss.so.0; auto takes cuda"),
        ("auto", {}, "warning", "auto takes cpu"),
    ],
)
def test_a_gpu_runtime_is_ok_only_once_the_recipes_engine_has_passed(
    examine, gpu_where, cookie_recipe, runtime, working, level, words
):
    tried = gpu_where(working)
    diagnosis = examine(runtime=runtime)["runtime"]
    assert (diagnosis.level, words in diagnosis.found) == (level, True)
    assert {recipe.read_bytes() == cookie_recipe.read_bytes() for recipe in tried} == {True}


@pytest.mark.parametrize(
    ("camera", "level", "words"),
    [
        (MadeFor("0123", exposure_us=1000), "warning", "33 ms blurs depth by 9.90 mm"),
        (MadeFor("0123", exposure_us=1000, depth_exposure_us=1000), "ok", "1 ms blurs depth by 0.30 mm"),
        (MadeFor("0123", depth_exposure_us=1000), "warning", "an exposure of 15.6 ms blurs by 4.68 mm"),
    ],
)
def test_blur_is_counted_for_both_exposures_as_the_camera_has_them(
    examine, software_camera, cookie_set, cookie_recipe, tmp_path, camera, level, words
):
    frame, recipe = read_frames(cookie_set / "test" / "good")[0], Recipe.read(cookie_recipe)
    software_camera(frame, d455=True).plug().show(frame)
    replace(recipe, camera=camera, view=replace(recipe.view, step_mm=10)).write(tmp_path / "belt.recipe")
    optics = examine(recipe="belt.recipe", camera=LIVE)["optics"]
    assert (optics.level, words in optics.found) == (level, True)
    assert ("halve the frame rate" in optics.found) == (camera.depth_exposure_us is None)


def test_a_recipe_for_another_camera_fails(examine, cookie_set, tmp_path):
    frame = read_frames(cookie_set / "test" / "good")[0]
    write_frame(tmp_path / "zoomed", replace(frame, lens=replace(frame.lens, fx=2 * frame.lens.fx)))
    assert list(failed(examine(camera={"source": "zoomed"}))) == ["recipe"]


@pytest.mark.parametrize(("speed", "level"), [("5000", "ok"), ("480", "failed")])
def test_a_realsense_is_opened_and_its_usb_speed_is_read(
    examine, software_camera, cookie_set, tmp_path, monkeypatch, speed, level
):
    frame = read_frames(cookie_set / "test" / "good")[0]
    software_camera(frame).plug().show(frame)
    for place, product, mbit in (("2-1", "Intel(R) RealSense(TM) Depth Camera 435", speed), ("1-1", "Mouse", "1.5")):
        (tmp_path / place).mkdir()
        (tmp_path / place / "product").write_text(f"{product}\n")
        (tmp_path / place / "speed").write_text(f"{mbit}\n")
    monkeypatch.setattr(doctor, "USB_DEVICES", tmp_path)
    diagnoses = examine(camera=LIVE | {"serial": "0123"})
    assert diagnoses["camera"].found == "RealSense 0123 gives colour and depth at 640x480"
    assert diagnoses["usb"].level == level


def test_a_running_station_is_asked_and_its_camera_and_broker_are_left_alone(whole_station, mosquitto, monkeypatch):
    port = mosquitto().start().port
    state = whole_station(mqtt={"port": port}).state
    monkeypatch.delattr(doctor, "open_camera")
    monkeypatch.delattr(doctor, "Connection")
    monkeypatch.delattr(probe, "Outcome")
    diagnoses = {diagnosis.check: diagnosis for diagnosis in doctor.examine(state.config)}
    assert (diagnoses["camera"].level, diagnoses["broker"].level) == ("ok", "ok")


def test_a_station_that_cannot_be_asked_keeps_its_camera(examine, tmp_path, monkeypatch):
    monkeypatch.delattr(doctor, "open_camera")
    with closing(StateFolderLock(tmp_path / "state")):
        assert examine()["camera"].level == "warning"


def test_json_is_all_that_is_printed_and_a_failure_is_one_line(configure, tmp_path):
    configure(camera={"source": "absent"})
    command = [COMMAND, "doctor", "--json", "--config", tmp_path / "station.yaml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, json.loads(done.stdout)["ok"]) == (1, False)
    assert done.stderr == f"depthgate: {tmp_path}/station.yaml: failed: camera, recipe\n"
