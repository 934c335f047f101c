import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score
from typer.testing import CliRunner

from depthgate.agent.cli.main import app
from depthgate.calibration.datasets import read_cases, read_frames, write_frame
from depthgate.models.errors import InputError
from depthgate.models.recipe import Recipe

from station_rig import short_training


def depthgate(*arguments):
    run = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert run.exit_code == 0, run.output
    return run.stdout


def test_the_figures_are_those_of_what_inspect_prints(cookie_recipe, cookie_set, tmp_path):
    figures = json.loads(depthgate("evaluate", cookie_recipe, cookie_set, "--json", "--report", tmp_path / "a/b.html"))
    passed = {}
    for kind in (cookie_set / "test").iterdir():
        lines = depthgate("inspect", cookie_recipe, kind, "--json", "--maps", tmp_path / kind.name).splitlines()
        passed[kind.name] = [json.loads(line)["verdict"] == "pass" for line in lines]
    assert figures["false_rejects"] == passed.pop("good").count(False)
    escaped = {kind: counts["escaped"] for kind, counts in figures["by_kind"].items()}
    assert escaped == {kind: sum(passes) for kind, passes in passed.items()}
    cases = list(read_cases(cookie_set))
    scores = np.ravel([np.load(tmp_path / case.kind / f"{case.frame.name}.npy") for case in cases])
    truth = np.ravel([np.zeros((480, 640), bool) if case.mask is None else case.mask for case in cases])
    assert figures["pixel_auroc"] == pytest.approx(roc_auc_score(truth, scores), abs=1e-6)
    assert figures["pixel_ap"] == pytest.approx(average_precision_score(truth, scores), abs=1e-4)
    assert "Worst misses" in (tmp_path / "a/b.html").read_text(encoding="utf-8")


def test_good_parts_alone_give_the_false_rejects_and_their_reasons(cookie_recipe, cookie_set, tmp_path):
    write_frame(tmp_path, read_frames(cookie_set / "train/good")[0])
    write_frame(tmp_path, replace(read_frames(cookie_set / "empty")[0], name="bare"))
    assert depthgate("evaluate", cookie_recipe, tmp_path).splitlines() == [
        f"Found 2 frames in {tmp_path}, with colour and depth, at 640x480.",
        "Good: 2 in the folder itself.",
        "Good parts stopped: 1 of 2 (50.0%): 1 part_missing",
        "Defective parts passed: unknown, as none was tried",
    ]


@short_training()
def test_many_categories_give_a_mean_and_only_missing_recipes_are_calibrated(cookie_recipe, cookie_set, tmp_path):
    recipes, root = tmp_path / "recipes", tmp_path / "root"
    for name in ("kept", "new"):
        shutil.copytree(cookie_set, root / name, ignore=shutil.ignore_patterns("00[4-9].*", "0[1-9]?.*", "validation"))
    recipes.mkdir()
    shutil.copy(cookie_recipe, recipes / "kept.recipe")
    with pytest.raises(InputError, match=r"kept\.recipe: was made with size tiny, not full"):
        depthgate("evaluate", recipes, root, "--size", "full")
    figures = json.loads(depthgate("evaluate", recipes, root, "--size", "tiny", "--json"))
    kept, new = figures["categories"].values()
    assert [kept["recipe_sha"], new["recipe_sha"]] == [
        Recipe.read(p).sha for p in (cookie_recipe, recipes / "new.recipe")
    ]
    assert figures["aupro_30"] == pytest.approx((kept["aupro_30"] + new["aupro_30"]) / 2)
    table = depthgate("evaluate", recipes, root, "--report", tmp_path / "all.html").splitlines()[-6:]
    assert [table.pop(0).partition(":")[0] for _ in range(2)] == ["Good parts stopped", "Defective parts passed"]
    assert "<td>mean</td>" in (tmp_path / "all.html").read_text(encoding="utf-8")
    assert [line.split()[0] for line in table] == ["Category", "kept", "new", "mean"]
    assert f"{figures['aupro_30']:.4f}" in table[-1]


def test_slips_are_refused_before_any_work(cookie_recipe, cookie_set, tmp_path):
    (tmp_path / "root").mkdir()
    (tmp_path / "root/cookie").symlink_to(cookie_set)
    for arguments, cause in [
        ((cookie_recipe, cookie_set, "--report", cookie_recipe), "will not replace"),
        ((cookie_recipe, cookie_set, "--shots", 5), "calibrated already"),
        ((tmp_path / "typo.recipe", tmp_path / "root"), r"typo\.recipe: no such"),
        ((cookie_recipe, tmp_path / "typo"), "typo: no such"),
    ]:
        with pytest.raises(InputError, match=cause):
            depthgate("evaluate", *arguments)
