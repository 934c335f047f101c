import numpy as np
import onnx
import pytest

from depthgate.calibration.datasets import read_cases
from depthgate.models.inspector import Inspector
from depthgate.models.recipe import Recipe
from depthgate.models.runtimes import cpu, eight_bit
from depthgate.models.runtimes.cache import EngineCache, read_engine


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


def layers_in_8_bits(model):
    return sum(node.op_type == "DynamicQuantizeMatMul" for node in onnx.load_from_string(model).graph.node)


@pytest.mark.skipif(not cpu.has_avx2(), reason="the processor has no AVX2")
def test_8_bits_move_no_score_by_over_3_percent_of_the_threshold(recipe, cookie_set, tmp_path):
    quick, exact = (Inspector(recipe, runtime, tmp_path / runtime) for runtime in ("cpu", "cpu32"))
    [engine] = (tmp_path / "cpu").iterdir()
    assert layers_in_8_bits(read_engine(EngineCache(tmp_path / "cpu").find(engine.stem))) >= 2
    for case in read_cases(cookie_set):
        in_8_bits, in_floats = (inspector.inspect(case.frame)[0].worst for inspector in (quick, exact))
        assert in_8_bits.share == pytest.approx(in_floats.share, rel=0.03, abs=0.03)


def test_two_neighbouring_weights_times_any_bytes_fit_16_bits():
    weights, tap = np.random.default_rng(0).normal(size=(2, 64, 64))
    steps = eight_bit.quantise_layer(weights, np.zeros(64), tap).weights.astype(int)
    assert 120 * 255 < np.abs(255 * steps.reshape(32, 2, 64).sum(1)).max() < 2**15


def test_a_processor_without_avx2_keeps_floats(recipe, monkeypatch):
    monkeypatch.setattr(cpu, "has_avx2", lambda: False)
    assert not layers_in_8_bits(cpu.build(recipe.checks[0], 1))


def test_an_engine_whose_golden_scores_do_not_hold_in_8_bits_keeps_floats(recipe, monkeypatch):
    layer = eight_bit.quantise_layer
    monkeypatch.setattr(cpu, "has_avx2", lambda: True)
    monkeypatch.setattr(eight_bit, "quantise_layer", lambda weights, *rest: layer(weights * 1.5, *rest))
    assert not layers_in_8_bits(cpu.build(recipe.checks[0], 1))


def test_one_kind_of_layer_that_moves_the_scores_leaves_the_others_in_8_bits(recipe, monkeypatch):
    layer = eight_bit.quantise_layer

    def with_a_poor_fc2(weights, *rest):
        return layer(weights * (1.5 if len(weights) > weights.shape[1] else 1), *rest)

    monkeypatch.setattr(cpu, "has_avx2", lambda: True)
    monkeypatch.setattr(eight_bit, "quantise_layer", with_a_poor_fc2)
    assert layers_in_8_bits(cpu.build(recipe.checks[0], 1)) in (2, 3)


def test_every_layer_is_in_8_bits_where_the_golden_scores_hold(recipe, monkeypatch):
    monkeypatch.setattr(cpu, "has_avx2", lambda: True)
    monkeypatch.setattr(cpu, "check_golden", lambda *_: None)
    assert layers_in_8_bits(cpu.build(recipe.checks[0], 1)) == 4
