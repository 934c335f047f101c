import numpy as np
import pytest
from safetensors.numpy import save_file

from depthgate.models.errors import InputError
from depthgate.models.recipe import Recipe


def test_a_recipe_written_again_is_the_same(cookie_recipe, tmp_path):
    recipe = Recipe.read(cookie_recipe)
    assert recipe.write(tmp_path / "copy.recipe").sha == Recipe.read(tmp_path / "copy.recipe").sha == recipe.sha
    assert [path.name for path in tmp_path.iterdir()] == ["copy.recipe"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: b"", "not a depthgate recipe"),
        (lambda data: b"station: line1\n" * 9, "not a depthgate recipe"),
        (lambda data: data[:-1000], "cut short"),
        (lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:], "checksum"),
        (lambda data: data.replace(b'smallest_defect\\":0.0', b'smallest_defect\\":9.0'), "checksum"),
        (lambda data: data.replace(b'"depthgate":"2"', b'"depthgate":"7"'), "newer depthgate"),
    ],
)
def test_a_bad_file_is_refused_by_name(cookie_recipe, tmp_path, spoil, cause):
    (tmp_path / "bad.recipe").write_bytes(spoil(cookie_recipe.read_bytes()))
    with pytest.raises(InputError, match=f"bad.recipe: .*{cause}"):
        Recipe.read(tmp_path / "bad.recipe")


def test_other_weights_and_absent_files_are_not_recipes(tmp_path):
    save_file({"weight": np.zeros(3)}, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="not a depthgate recipe"):
        Recipe.read(tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="no such recipe"):
        Recipe.read(tmp_path / "absent.recipe")
