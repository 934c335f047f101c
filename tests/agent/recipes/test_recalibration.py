import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from depthgate.agent.cameras.made_for import settings_for
from depthgate.agent.config.camera import CameraSettings
from depthgate.agent.recipes.travel import write_travel
from depthgate.agent.record import marks, query
from depthgate.agent.simulator.conveyor import Conveyor
from depthgate.calibration.datasets import read_frames, read_samples
from depthgate.models.errors import InputError
from depthgate.models.inspector import Inspector
from depthgate.models.recipe import MadeFor
from depthgate.models.verdict import Reason

from things import bolt, frame_of, part

BELT = {"source": "simulated", "simulated": {"defect_rate": 0, "step_mm": 25, "parts": 6}}


def test_capture_needs_no_recipe_and_keeps_one_frame_for_each_part_of_a_moving_belt(bare_cell, depthgate):
    bare_cell.write("free", mqtt=None, camera=BELT)
    said = depthgate("capture", "--out", out := bare_cell.folder / "parts")
    assert ("Part 6 of 100" in said, "Captured 6 good parts" in said, "!" in said) == (True, True, False)
    belt = Conveyor(CameraSettings(**BELT))
    number_of = {frame.colour.tobytes(): number for number, frame in enumerate(belt)}
    assert [belt.part_in(number_of[frame.colour.tobytes()]) for frame in read_samples(out).good] == list(range(6))
    with pytest.raises(InputError, match="needs a new folder"):
        depthgate("capture", "--out", out)


def test_capture_through_a_running_station_gets_its_very_frames(cell, recipe, depthgate, good):
    cell.run("free", camera=cell.Feed(good), recipe=str(recipe.path))
    depthgate("capture", "--parts", 1, "--out", cell.folder / "parts")
    [frame] = read_samples(cell.folder / "parts").good
    assert (frame.colour == good.colour).all()
    assert (frame.depth == good.depth).all()
    assert frame.lens == good.lens


def test_capture_ends_when_a_running_stations_folder_comes_round_again(bare_cell, depthgate, recipe, cookie_set):
    camera = {"source": str(cookie_set / "test" / "good"), "loop": True}
    bare_cell.run("every", mqtt=None, recipe=str(recipe.path), camera=camera)
    assert "Captured 8 good parts" in depthgate("capture", "--wait", 600)


def test_capture_says_at_once_why_a_part_is_not_kept(bare_cell, depthgate, folder_of, photo, good, recipe):
    frames = [good, photo(("cookie", "good", 112, 0, 0)), replace(good, colour=good.colour // 8), good]
    bare_cell.write("every", mqtt=None, recipe=str(recipe.path), camera={"source": folder_of("a", frames)})
    said = [line.split(":")[:2] for line in depthgate("capture", "--parts", 2).splitlines()[1:5]]
    assert said == [["Part 1 of 2"], ["Not kept", " part cut off"], ["Not kept", " too dark"], ["Part 2 of 2"]]
    with pytest.raises(InputError, match="only 2 good parts"):
        depthgate("capture")


def test_capture_does_not_take_a_belt_that_carries_a_bolt_for_an_empty_one(
    bare_cell, depthgate, folder_of, photo, good, recipe
):
    bolt_goes_by = [frame_of((bolt(), x_mm, 0, 0)) for x_mm in (-122, 0, 122)]
    source = folder_of("a", [*[photo()] * 5, good, *bolt_goes_by, good])
    bare_cell.write("every", mqtt=None, recipe=str(recipe.path), camera={"source": source})
    depthgate("capture", "--parts", 2, "--out", bare_cell.folder / "parts")
    assert len(read_samples(bare_cell.folder / "parts").empty) == 5


def test_a_new_threshold_waits_for_a_yes_and_is_refused_if_bad_parts_would_pass(
    bare_cell, depthgate, cookie_set, recipe, active, folder_of
):
    bare_cell.write("every", mqtt=None, recipe=str(recipe.path), camera={"source": str(cookie_set / "test" / "good")})
    said = depthgate("recalibrate", "--only", "threshold")
    assert ("Not activated" in said, active().sha) == (True, recipe.sha)
    depthgate("recipe", "activate", said.partition("recipe activate ")[2].split()[0])
    assert 0.6 < active().checks[0].threshold / recipe.checks[0].threshold < 1.5
    bad = folder_of("lot", [frame for kind in ("hole", "chip") for frame in read_frames(cookie_set / "test" / kind)])
    escapes = r"it lets through \d+ known bad parts .*chip/000"
    with pytest.raises(InputError, match=f"not activated: {escapes}") as refused:
        depthgate("recalibrate", "--only", "threshold", "--yes", "--data", bad, "--accept", "all", "--kept", cookie_set)
    with pytest.raises(InputError, match=escapes):
        depthgate("recipe", "activate", str(refused.value).split()[1])


def test_a_new_plane_mends_a_camera_that_was_raised(bare_cell, depthgate, active, folder_of, recipe, photo, good):
    raised = [replace(frame, depth=(frame.depth * 1.02).astype(np.uint16)) for frame in (good, photo(), photo(seed=1))]
    assert recipe.view.detect(raised[0]).trouble.reason is Reason.CAMERA_MOVED
    bare_cell.write("every", mqtt=None, recipe=str(recipe.path), camera={"source": folder_of("a", raised)})
    assert "plane moved by +" in depthgate("recalibrate", "--only", "plane", "--yes")
    assert Inspector(active()).inspect(raised[0])[0].reason is Reason.OK


def test_bind_fits_a_recipe_to_a_camera_of_another_resolution(bare_cell, depthgate, active, folder_of, recipe, photo):
    def other(kind, seed):
        return photo(("cookie", kind, seed, -seed, 50 * seed), seed=seed, width=720, height=540)

    source = folder_of("a", [other("good", seed) for seed in range(6)])
    bare_cell.write("every", mqtt=None, recipe=str(recipe.path), camera={"source": source})
    with pytest.raises(InputError, match="made for 640x480"):
        depthgate("recalibrate", "--only", "threshold")
    depthgate("recalibrate", "--bind", "--yes")
    inspector = Inspector(active())
    assert [inspector.inspect(other(kind, 9))[0].reason for kind in ("good", "hole")] == [Reason.OK, Reason.ANOMALY]


def test_bind_takes_the_measured_travel_and_learns_bolts_as_belt_only_if_a_person_says_so(
    bare_cell, depthgate, active, folder_of, recipe
):
    scenes = [((part(seed=seed), -30, 0, 50 * seed), (bolt(), 85, 30 * seed - 45, 0)) for seed in range(4)]
    lot = folder_of("lot", [frame_of(*scene, seed=seed) for seed, scene in enumerate(scenes)])
    write_travel(Path(lot), 180)
    bare_cell.write("every", mqtt=None, recipe=str(recipe.path))
    with pytest.raises(InputError, match="not activated") as refused:
        depthgate("recalibrate", "--bind", "--yes", "--data", lot)
    assert re.search(r"foreign objects of up to \d\d mm.*0\.png: something \d+ mm across", str(refused.value))
    depthgate("recipe", "activate", str(refused.value).split()[1], "--allow-escapes")
    assert active().view.layout.travel_degrees == 180


def test_marks_can_be_changed_and_those_of_good_parts_teach(cell, line, depthgate, photo):
    station, feed, plc = line()
    ids = []
    for seed in range(4):
        feed.shows = photo(("cookie", "good", 4 * seed, 0, 80 * seed), seed=seed)
        ids.append(plc.ask(str(seed))["id"])
    station.end()
    state = cell.folder / "state"
    assert all(result["picture"] for result in query.find(state / "record", query.Filter()))
    for result_id, truth in zip([*ids, ids[0], ids[1]], ["bad", "bad", "good", "good", "none", "none"], strict=True):
        depthgate("mark", result_id, truth)
    assert marks.marks(state) == dict.fromkeys(ids[2:], "good")
    assert not marks.kept_set(state, "cookie", "bad")
    assert f"mark  bad -> none  result {ids[1]}" in depthgate("audit").splitlines()[-1]
    with pytest.raises(InputError, match="of these 2 frames there are 2"):
        depthgate("recalibrate", "--from-record", "--only", "threshold")
    depthgate("mark", ids[0], "good")
    assert "3 good parts can show" in depthgate(
        "recalibrate", "--from-record", "--only", "threshold", "--allow-escapes"
    )
    with pytest.raises(InputError, match="no result 5"):
        depthgate("mark", 5, "bad")


def test_the_recipes_camera_settings_are_applied_and_a_mismatch_is_named(recipe):
    made = replace(recipe, camera=MadeFor("0123", exposure_us=4000))
    settings = settings_for(CameraSettings(source="realsense"), made)
    assert (settings.width, settings.height, settings.exposure_us) == (640, 480, 4000)
    for keys in ({"exposure_us": 8000}, {"gain": 3}, {"width": 848, "height": 480}):
        with pytest.raises(InputError, match=rf"camera\.{next(iter(keys))}: is \d+, but cookie was made for"):
            settings_for(CameraSettings(source="realsense", **keys), made)


def test_a_swapped_camera_is_refused_by_its_serial_number(cell, software_camera, recipe, good):
    import pyrealsense2 as rs

    camera = software_camera(good, serial="0456").plug().show(good)
    path = replace(recipe, camera=MadeFor("0123", exposure_us=4000)).write(cell.folder / "cookie.recipe").path
    plc = cell.plc()
    station = cell.run(recipe=str(path), camera={"source": "realsense", "warm_up_frames": 0, "lost_after_s": 60})
    assert "RealSense 0456, but cookie was made for 0123" in plc.status(alarm="picture")["alarms"]["picture"]
    assert plc.ask("a")["reason"] == "wrong_camera"
    assert camera.sensors["colour"].get_option(rs.option.exposure) == 40
    station.end()


def test_a_fit_takes_only_the_time_that_a_paced_station_leaves():
    code = """if True:
        import os, sys
        from depthgate.agent.config.camera import CameraSettings
        from depthgate.agent.recipes import priority, revision
        for fps in (None, 30):
            priority.lower_to_idle(CameraSettings(source="simulated", fps=fps))
            print(os.nice(0) >= 10, os.sched_getscheduler(0))
        print("torch" in sys.modules)"""
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert said.split() == ["True", str(os.sched_getscheduler(0)), "True", str(os.SCHED_IDLE), "False"]
