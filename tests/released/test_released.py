"""What users stored with a released version opens whole. The files here were written by it, and never change."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

from depthgate.agent.record import maps, query
from depthgate.agent.record.database import open_to_write
from depthgate.calibration.revision.renew import options_of
from depthgate.models.inspector import Inspector
from depthgate.models.recipe import Recipe
from depthgate.models.runtimes import prime_cache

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


def test_a_recipe_of_format_1_keeps_its_golden_scores_and_can_be_refitted(recipe_1, photo):
    prime_cache(recipe_1)  # raises unless they are met
    [finding] = Inspector(recipe_1, "cpu").inspect(photo(("housing", "good", 0, 0, 30)))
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
        assert query.write_csv(results, file) == 2
