"""What users stored with a released version opens whole. The files here were written by it, and never change."""

import gc
import json
import shutil
import sqlite3
import tarfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyrealsense2 as rs
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

from depthgate.agent.cameras import open_camera
from depthgate.agent.cameras.made_for import read_made_for, settings_for
from depthgate.agent.config import read_station_file
from depthgate.agent.config.camera import CameraSettings
from depthgate.agent.recipes.capture_folders import captures
from depthgate.agent.recipes.file_edits import FileEdits
from depthgate.agent.recipes.store import RecipeStore
from depthgate.agent.record import audit, maps, marks, query
from depthgate.agent.record.database import open_to_write
from depthgate.agent.record.process import process_events
from depthgate.agent.service.client import StationClient
from depthgate.agent.web.logins import Logins
from depthgate.calibration.datasets import read_frames
from depthgate.calibration.revision.renew import options_of, with_threshold
from depthgate.models.inspector import Inspector
from depthgate.models.recipe import Recipe
from depthgate.models.runtimes import prime_cache

from line_rig import until
from live_camera import next_frame
from software_camera import SoftwareCamera
from station_rig import Cell, Feed

HERE = Path(__file__).parent


@pytest.fixture
def recipe_1(tmp_path):
    """Its large weights were seeded numbers, so they need not be stored. Its checksum covers them."""
    with safe_open(HERE / "recipe-1.safetensors", "numpy") as file:
        header, tensors = file.metadata(), {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    for key, shape in json.loads(header.pop("seeded")).items():
        tensors[key] = (np.random.RandomState(sum(shape)).standard_normal(shape) / np.sqrt(shape[-1])).astype("f4")
    save_file(tensors, tmp_path / "housing.recipe", header)
    return Recipe.read(tmp_path / "housing.recipe")


@pytest.fixture
def state_1(recipe_1, tmp_path):
    """The state folder of a station on which `housing` was activated as `cover`. The archive leaves the recipes out."""
    with tarfile.open(HERE / "state-1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    for product in ("housing", "cover"):
        shutil.copy(recipe_1.path, tmp_path / "state" / "recipes" / recipe_1.sha / f"{product}.recipe")
    return tmp_path / "state"


def test_a_recipe_of_format_1_keeps_its_golden_scores_and_can_be_refitted(recipe_1, photo):
    prime_cache(recipe_1)  # raises unless they are met
    inspector, in_tenths = Inspector(recipe_1, "cpu"), photo(("housing", "good", 0, 0, 30))
    in_millimetres = replace(in_tenths, depth=np.rint(in_tenths.depth / 10).astype(np.uint16), depth_unit_mm=1.0)
    for frame in (in_tenths, in_millimetres):
        [finding] = inspector.inspect(frame)
        assert finding.worst.score == pytest.approx(np.median(recipe_1.checks[0].golden_scores), rel=0.5)
    options = options_of(recipe_1, recipe_1.checks[0])
    assert (options.method, options.size, options.resolution) == ("crossmodal", "tiny", 56)


def test_a_record_of_format_1_keeps_its_results_and_maps(tmp_path):
    with closing(sqlite3.connect(tmp_path / "results.db")) as database:
        database.executescript((HERE / "record-1.sql").read_text())
    open_to_write(tmp_path).close()
    results = list(query.find(tmp_path, query.Filter(recipe="housing")))
    assert [result["frame"] for result in results] == ["0", "1"]
    assert maps.recorded_map(tmp_path, results[0]["id"]).values.max() == pytest.approx(results[0]["score"], rel=1e-3)
    with (tmp_path / "export.csv").open("w") as file:
        assert query.write_csv(results, file, query.measurement_names(tmp_path, query.Filter())) == 2


def test_a_state_folder_of_format_1_keeps_its_marks_frames_users_and_captures(state_1):
    assert [entry["action"] for entry in audit.entries(state_1)] == ["start", "activate", "mark", "mark", "label"]
    assert marks.marks(state_1) == {1: "good", 2: "bad"}
    [good], [bad] = (marks.kept_set(state_1, "housing", truth) for truth in ("good", "bad"))
    assert (good.place_mm, bad.place_mm) == ((1.5, -2.0), (3.0, 4.0))
    assert marks.marked_bad(state_1, "housing")[0].mask[5, 5]
    for result in query.find(state_1 / "record", query.Filter()):
        assert read_frames(Path(result["picture"]))[0].depth.max() == 3000 + result["id"]
    assert [event.peak_score for event in process_events(state_1)] == [2.5]
    assert Logins(state_1).check("ana", "correct horse", "127.0.0.1").may_change
    [capture] = captures(state_1, "cover")
    assert (read_made_for(capture).serial, len(read_frames(capture / "train" / "good"))) == ("0123", 1)


def test_a_station_goes_on_from_a_state_folder_of_format_1(state_1, recipe_1, photo, request):
    cell, camera = Cell(state_1.parent), Feed(paced=False)
    station = cell.run("every", camera=camera, recipe="housing.recipe", mqtt=None)
    request.addfinalizer(station.end)
    camera.put(photo(("housing", "good", 0, 0, 30)))
    until(lambda: len(list(query.find(state_1 / "record", query.Filter()))) == 3, 120)
    newest = next(query.find(state_1 / "record", query.Filter(), newest_first=True))
    assert (newest["recipe"], station.state.status().label) == ("cover", "LOT 42")
    assert newest["id"] > 10_000  # above the ids that the old station had reserved
    StationClient.of(cell.path).roll_back()
    assert station.state.status().recipe == "housing"


def test_with_a_state_folder_of_format_1_an_unused_recipe_file_is_reported_and_not_taken(state_1, recipe_1):
    """Such a folder does not say when a file was replaced, so the activation may have been the later."""
    with_threshold(recipe_1, 1.0).write(recipe_1.path)
    config = read_station_file(Cell(state_1.parent).write("every", recipe="housing.recipe", mqtt=None))
    edits = FileEdits(config, RecipeStore(config).choice())
    assert edits.for_station().path == state_1 / "recipes" / recipe_1.sha / "cover.recipe"
    [warning] = edits.unused(running=False)
    assert "housing.recipe has never served here" in warning


@pytest.mark.parametrize("names_its_camera", [False, True])
def test_a_recipe_of_format_1_keeps_its_camera_settings_also_once_revised(
    recipe_1, state_1, photo, names_its_camera, request
):
    if names_its_camera:
        recipe_1 = replace(recipe_1, camera=read_made_for(captures(state_1, "cover")[0]))
    revised = Recipe.read(with_threshold(recipe_1, 1.0).write(state_1 / "revised.recipe").path)
    settings = settings_for(CameraSettings(source="realsense", warm_up_frames=0), recipe_1)
    assert settings_for(CameraSettings(source="realsense", warm_up_frames=0), revised) == settings

    frame = photo(("housing", "good", 0, 0, 30))
    device = SoftwareCamera(frame, d455=True).plug().show(frame)
    request.addfinalizer(gc.collect)  # a handle that is left keeps the device attached
    with closing(device), closing(open_camera(settings)) as camera:
        assert next_frame(camera).depth_unit_mm == 1
        depth = device.sensors["depth"]
        assert (depth.get_option(rs.option.exposure), depth.get_option(rs.option.visual_preset)) == (33000, 0)
