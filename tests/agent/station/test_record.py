import json
import subprocess
from dataclasses import replace
from pathlib import Path

from depthgate.agent.record.query import Filter, find
from depthgate.agent.service.install import COMMAND
from depthgate.calibration.datasets import read_frames, read_samples, write_frame


def test_the_real_loop_records_each_part_and_inspect_gives_the_same_scores(
    configure, cookie_set, cookie_recipe, tmp_path
):
    for kind in (cookie_set / "test").iterdir():
        write_frame(tmp_path / "belt", replace(read_frames(kind)[0], name=kind.name))
    configure(recipe=str(cookie_recipe), camera={"source": "belt"}, record={"pass_every": 1, "min_free_mb": 0})
    subprocess.run([COMMAND, "run", "--config", tmp_path / "station.yaml"], check=True)
    results = list(find(tmp_path / "state" / "record", Filter()))
    assert sorted(result["frame"] for result in results) == sorted(
        kind.name for kind in (cookie_set / "test").iterdir()
    )
    rejects = [result for result in results if result["verdict"] == "reject"]
    shelf = Path(rejects[0]["picture"]).parents[1]
    replayed = subprocess.run([COMMAND, "inspect", cookie_recipe, shelf, "--json"], check=True, capture_output=True)
    assert [json.loads(line)["score"] for line in replayed.stdout.splitlines()] == [
        result["score"] for result in rejects
    ]
    taught = [int(frame.name) for frame in read_samples(shelf.parents[1]).good]
    assert taught == [result["id"] for result in results if result["verdict"] == "pass"]
