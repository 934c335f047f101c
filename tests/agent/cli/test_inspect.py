import json

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from depthgate.agent.cli.main import app
from depthgate.calibration.datasets import read_frames, write_frame
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame


def depthgate(*arguments):
    run = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert run.exit_code == 0, run.output
    return run.stdout


@pytest.fixture
def frames(cookie_set, tmp_path):
    """A good part, an empty belt, and a part with a blue blot."""
    good, empty = read_frames(cookie_set / "train/good")[0], read_frames(cookie_set / "empty")[0]
    rise = cv2.blur(np.where((good.depth > 0) & (empty.depth > 0), 1.0 * empty.depth - good.depth, 0), (61, 61))
    blotted = cv2.circle(good.colour.copy(), cv2.minMaxLoc(rise)[3], 10, (0, 0, 255), -1)
    for name, frame, colour in (("a", good, good.colour), ("b", empty, empty.colour), ("c.1", good, blotted)):
        write_frame(tmp_path / "frames", Frame(colour, frame.depth, frame.lens, frame.depth_unit_mm, name))
    return tmp_path / "frames"


def test_json_is_one_result_a_line_and_maps_have_the_frames_size(cookie_recipe, frames, tmp_path):
    lines = depthgate("inspect", cookie_recipe, frames, "--json", "--maps", tmp_path / "maps").splitlines()
    results = [json.loads(line) for line in lines]
    assert [(r["id"], r["frame"], r["verdict"], r["reason"]) for r in results] == [
        (1, "a", "pass", "ok"),
        (2, "b", "fault", "part_missing"),
        (3, "c.1", "reject", "anomaly"),
    ]
    assert {(r["recipe"], r["simulated"]) for r in results} == {(cookie_recipe.stem, True)}
    assert results[1]["score"] is None
    good, empty, blotted = (np.load(tmp_path / "maps" / f"{r['frame']}.npy") for r in results)
    assert {(values.shape, values.dtype.name) for values in (good, empty, blotted)} == {((480, 640), "float32")}
    assert 0 == empty.max() < good.max() < results[0]["threshold"] < blotted.max()
    assert cv2.imread(str(tmp_path / "maps/c.1.map.png")).shape == (480, 640, 3)


def test_plain_output_is_a_line_a_part_and_a_tally(cookie_recipe, frames):
    (frames / "rgb/d.heic").touch()
    found, unread, *lines, tally = depthgate("inspect", cookie_recipe, frames, "--runtime", "cpu").splitlines()
    assert found == f"Found 3 frames in {frames}, with colour and depth, at 640x480."
    assert unread == "Not read (not a format for frames): rgb/d.heic."
    assert [line.split()[:2] for line in lines] == [["a", "pass"], ["b", "fault"], ["c.1", "reject"]]
    assert tally == "1 pass, 1 reject, 1 fault (cpu)"


def test_maps_written_among_the_frames_replace_none(cookie_recipe, frames):
    before = (frames / "rgb/a.png").read_bytes()
    depthgate("inspect", cookie_recipe, frames / "rgb/a.png", "--maps", frames / "rgb")
    assert (frames / "rgb/a.png").read_bytes() == before


def test_maps_never_replace_depth(cookie_recipe, frames):
    np.save(frames / "depth/a.npy", read_frames(frames)[0].depth)
    with pytest.raises(InputError, match=r"a\.npy: is not a map"):
        depthgate("inspect", cookie_recipe, frames, "--maps", frames / "depth")
    assert np.load(frames / "depth/a.npy").dtype == np.uint16


@pytest.mark.parametrize("command", ["inspect", "bench"])
def test_another_cameras_frames_are_refused_by_name(cookie_recipe, frames, tmp_path, command):
    (tmp_path / "small").mkdir()
    cv2.imwrite(str(tmp_path / "small/wrong.png"), cv2.imread(str(frames / "rgb/a.png"))[::2, ::2])
    with pytest.raises(InputError, match=r"wrong\.png: .*320"):
        depthgate(command, cookie_recipe, tmp_path / "small")


def test_a_damaged_frame_is_named_after_the_results_before_it(cookie_recipe, frames):
    (frames / "rgb/c.1.png").write_bytes(b"not a picture")
    run = CliRunner().invoke(app, ["inspect", str(cookie_recipe), str(frames), "--json"])
    assert [json.loads(line)["frame"] for line in run.stdout.splitlines()] == ["a", "b"]
    assert run.stderr.startswith("Found 3 frames")
    assert isinstance(run.exception, InputError)
    assert "c.1.png" in str(run.exception)


def test_bench_times_scored_frames_by_stage(cookie_recipe, frames):
    timing = json.loads(depthgate("bench", cookie_recipe, frames, "--json", "--frames", 4, "--runtime", "cpu"))
    assert (timing["runtime"], timing["frames"], timing["parts"]) == ("cpu", 4, 4)
    assert set(timing["stages"]) == {"find", "crop", "prepare", "graph", "finish"}
    assert 0 < timing["stages"]["graph"]["p50_ms"] < timing["p50_ms"] <= timing["p99_ms"]
    assert 0 < timing["outside_graph"]["p50_ms"] < timing["p50_ms"]
    assert timing["peak_rss_mb"] > 20
    assert "frame to verdict" in depthgate("bench", cookie_recipe, frames, "--frames", 1)


def test_bench_refuses_to_time_an_empty_belt(cookie_recipe, cookie_set):
    with pytest.raises(InputError, match=r"part_missing.*nothing to time"):
        depthgate("bench", cookie_recipe, cookie_set / "empty")
