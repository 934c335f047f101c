import json
import re

import pytest
from typer.testing import CliRunner

from depthgate.agent.cli.main import app
from depthgate.models.errors import InputError

from station_rig import short_training


def depthgate(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@short_training()
def test_calibrate_writes_a_recipe_and_its_page(cookie_set, tmp_path):
    recipe = tmp_path / "new" / "biscuit.recipe"
    done = depthgate("calibrate", cookie_set, "--out", recipe, "--size", "tiny", "--shots", 8, "--roi", "9, 8,600,460")
    assert done.stdout.startswith("Found ")
    assert "Good: 32 in train/good/, 8 in validation/good/." in done.stdout
    distance_mm, length_mm = map(float, re.search(r"belt is (\d+) mm .* part is ([\d.]+) x", done.stdout).groups())
    assert (distance_mm, length_mm) == (pytest.approx(230, abs=2), pytest.approx(52, abs=5))
    assert re.search(r"Learned from [78] different good parts in 8 frames", done.stdout)
    assert "Encoding parts" in done.stderr
    assert "<svg" in (tmp_path / "new" / "biscuit.recipe.html").read_text()
    shown = json.loads(depthgate("recipe", "show", recipe, "--json").stdout)
    assert (shown["name"], shown["region"], shown["options"]["size"]) == ("biscuit", "9,8,600,460", "tiny")
    assert "frame: 640x480" in depthgate("recipe", "show", recipe).stdout


@pytest.mark.parametrize("roi", ["1,2,3", "a,b,c,d", "-1,0,50,50", "0,0,0,50"])
def test_a_wrong_region_is_refused_by_name(cookie_set, tmp_path, roi):
    with pytest.raises(InputError, match=f"--roi {roi}"):
        depthgate("calibrate", cookie_set, "--out", tmp_path / "x.recipe", f"--roi={roi}")
