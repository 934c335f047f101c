import numpy as np
import pytest

from depthgate.calibration.datasets import read_cases
from depthgate.models.inspector import Inspector
from depthgate.models.recipe import Recipe
from depthgate.models.runtimes import cpu, eight_bit, hardware

BLOCKS = 2  # of Tiny
PRODUCTS = ("FullyConnected", "Convolution")


@pytest.fixture(scope="module")
def recipe(cookie_recipe):
    return Recipe.read(cookie_recipe)


@pytest.fixture(scope="module")
def exported(recipe):
    return cpu.export(recipe.checks[0], 1)


@pytest.fixture(autouse=True)
def _one_export(monkeypatch, exported):
    monkeypatch.setattr(cpu, "export", lambda *_: exported)
    monkeypatch.setattr("depthgate.models.runtimes.call_in_child", lambda build, *arguments: build(*arguments))


@pytest.fixture
def with_avx2():
    if not hardware.has_avx2():
        pytest.skip("the processor has no AVX2")


def precisions(recipe):
    """Of each matrix product, as the built engine really runs it."""
    engine = cpu.core().import_model(cpu.build(recipe.checks[0], 1), "CPU", cpu.settings())
    layers = [node.get_rt_info() for node in engine.get_runtime_model().get_ops()]
    products = [layer for layer in layers if layer["layerType"].astype(str).startswith(PRODUCTS)]
    return [layer["runtimePrecision"].astype(str).replace("u8", "i8") for layer in products]


@pytest.mark.parametrize("vnni", [True, False])
def test_lower_precision_moves_scores_little(recipe, cookie_set, tmp_path, monkeypatch, with_avx2, vnni):
    monkeypatch.setattr(eight_bit, "has_vnni", lambda: vnni)
    if not vnni:
        monkeypatch.setattr(cpu, "has_bfloat16", lambda: False)  # no processor has that without VNNI

    def shares(runtime):
        inspector = Inspector(recipe, runtime, tmp_path)
        return np.array([inspector.inspect(case.frame)[0].worst.share for case in read_cases(cookie_set)])

    quick, exact = shares("cpu"), shares("cpu32")
    moves = (quick - exact) / np.maximum(exact, 1)
    assert np.abs(moves).mean() < 0.01
    assert moves.min() > -0.03  # a lower score could pass a bad part
    assert moves.max() < 0.05


def test_two_neighbouring_weights_times_any_bytes_fit_16_bits():
    weights, tap = np.random.default_rng(0).normal(size=(2, 64, 64))
    steps = eight_bit.quantise_layer(weights, tap).weights.astype(int)
    assert 120 * 255 < np.abs(255 * steps.reshape(32, 2, 64).sum(1)).max() < 2**15


def test_a_processor_without_avx2_keeps_fp32(recipe, monkeypatch):
    monkeypatch.setattr(hardware, "vector_flags", list)
    assert set(precisions(recipe)) == {"f32"}


def test_an_engine_whose_golden_scores_do_not_hold_in_8_bits_keeps_fp32(recipe, monkeypatch, with_avx2):
    layer = eight_bit.quantise_layer
    monkeypatch.setattr(eight_bit, "quantise_layer", lambda weights, inputs: layer(weights * 3, inputs))
    assert set(precisions(recipe)) == {"f32"}


def test_one_kind_of_layer_that_moves_the_scores_leaves_the_others_in_8_bits(recipe, monkeypatch, with_avx2):
    layer = eight_bit.quantise_layer

    def with_a_poor_fc2(weights, inputs):
        return layer(weights * (3 if len(weights) > weights.shape[1] else 1), inputs)

    monkeypatch.setattr(eight_bit, "quantise_layer", with_a_poor_fc2)
    assert precisions(recipe).count("i8") in (2 * BLOCKS, 3 * BLOCKS)


def test_every_layer_is_in_lower_precision_where_the_golden_scores_hold(recipe, monkeypatch, with_avx2):
    monkeypatch.setattr(cpu, "check_golden", lambda *_: None)
    found = precisions(recipe)
    assert (found.count("i8"), "bf16" in found) == (4 * BLOCKS - 1, hardware.has_bfloat16())
