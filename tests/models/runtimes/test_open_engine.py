import os
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest

from depthgate.models import runtimes
from depthgate.models.errors import InputError
from depthgate.models.recipe import Recipe
from depthgate.models.runtimes import Engine, cpu, hardware, open_engine, prime_cache
from depthgate.models.runtimes.cache import EngineCache, read_engine
from depthgate.models.runtimes.golden import check_golden

from engines import constant_engine


@pytest.fixture(scope="module")
def recipe(cookie_recipe):
    return Recipe.read(cookie_recipe)


@pytest.fixture(scope="module")
def spec(recipe):
    return recipe.checks[0]


@pytest.fixture(scope="module")
def exported(spec):
    return cpu.engine_of(cpu.export(spec, 1))


@pytest.fixture(scope="module")
def engine(spec, exported):
    return Engine("cpu", {1: cpu.load(spec, 1, exported)})


@pytest.fixture(scope="module")
def constant(spec, engine):
    return constant_engine(spec, engine)


@pytest.fixture
def builds(monkeypatch, exported):
    """The builds that were asked for. Each gets the one real export, to save time."""
    asked = []
    monkeypatch.setattr(runtimes, "call_in_child", lambda *request: asked.append(request) or exported)
    return asked


def test_a_cpu_station_builds_offline_and_never_imports_torch_or_telemetry(cookie_recipe, cookie_set, tmp_path):
    code = """if True:
        import sys
        from depthgate.agent.cli.main import app
        app(sys.argv[1:], standalone_mode=False)
        assert not {"torch", "timm", "openvino_telemetry"} & set(sys.modules)
    """
    frame = sorted((cookie_set / "train/good/rgb").iterdir())[0]
    bare = {"PATH": os.environ["PATH"], "DEPTHGATE_CACHE": str(tmp_path / "engines"), "CUDA_VISIBLE_DEVICES": ""}
    bare["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "no-weights")}
    command = [sys.executable, "-c", code, "inspect", cookie_recipe, frame]
    run = subprocess.run(command, env=bare | offline, cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    assert run.stdout.endswith("0 fault (cpu)\n")
    assert len(list((tmp_path / "engines").iterdir())) == 1


def test_a_primed_cache_needs_no_build(recipe, tmp_path, builds):
    prime_cache(recipe, tmp_path)
    assert open_engine(recipe, 0, "cpu", tmp_path).runtime == "cpu"
    assert not builds


@pytest.mark.parametrize("fault", ["cut short", "unloadable", "constant"])
def test_an_unfit_cached_engine_is_rebuilt(recipe, tmp_path, builds, exported, constant, fault, caplog):
    open_engine(recipe, 0, "cpu", tmp_path)
    (path,) = tmp_path.iterdir()
    if fault == "cut short":
        os.truncate(path, len(exported) // 2)
    else:
        EngineCache(tmp_path).write(path.stem, constant if fault == "constant" else b"another version's format")
    for _ in range(2):
        open_engine(recipe, 0, "cpu", tmp_path)
    assert len(builds) == 2
    assert read_engine(EngineCache(tmp_path).find(path.stem)) == exported
    assert "unfit" in caplog.text


def test_another_version_processor_or_graph_gets_its_own_engine_and_another_threshold_does_not(
    recipe, tmp_path, builds, monkeypatch
):
    open_engine(recipe, 0, "cpu", tmp_path)
    [spec] = recipe.checks
    open_engine(replace(recipe, sha="another", checks=(replace(spec, threshold=9.0),)), 0, "cpu", tmp_path)
    assert len(builds) == 1
    grown = replace(spec, weights=spec.weights | {"another": np.zeros(1, np.float32)})
    open_engine(replace(recipe, checks=(grown,)), 0, "cpu", tmp_path)
    monkeypatch.setattr(cpu.openvino, "get_version", lambda: "99.0")
    open_engine(recipe, 0, "cpu", tmp_path)
    monkeypatch.setattr(cpu, "vector_flags", lambda: ["another"])
    open_engine(recipe, 0, "cpu", tmp_path)
    assert len(builds) == len(list(tmp_path.iterdir())) == 4


def test_a_fresh_engine_that_returns_constants_is_refused_and_not_kept(recipe, tmp_path, constant, monkeypatch):
    monkeypatch.setattr(runtimes, "call_in_child", lambda *_: constant)
    with pytest.raises(InputError, match=rf"{recipe.path.name}: runtime cpu .* same output for different parts$"):
        open_engine(recipe, 0, "cpu", tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_cache_that_cannot_be_written_does_not_stop_inspection(recipe, tmp_path, builds, caplog):
    (tmp_path / "a file").touch()
    assert open_engine(recipe, 0, "cpu", tmp_path / "a file" / "engines").runtime == "cpu"
    assert "cannot be kept" in caplog.text


def test_the_tolerance_is_a_share_of_the_threshold(spec, engine):
    def shifted(share):
        scores = spec.golden_scores.copy()
        scores[scores.argmin()] += share * spec.threshold
        return replace(spec, golden_scores=scores)

    check_golden(engine, shifted(0.009), 0.01)
    for share in (0.02, -0.02, np.nan):
        with pytest.raises(ValueError, match="scores a golden part"):
            check_golden(engine, shifted(share), 0.01)


def test_an_engine_that_returns_nan_is_refused(spec, engine):
    broken = Engine("cpu", {1: lambda inputs, _: tuple(array * np.nan for array in engine.run(inputs))})
    with pytest.raises(ValueError, match=r"golden part|finite|NaN"):
        check_golden(broken, spec, 0.05)


def test_a_recipe_without_golden_scores_is_refused(spec, engine):
    with pytest.raises(ValueError, match="no golden scores"):
        check_golden(engine, replace(spec, golden_scores=spec.golden_scores[:0]), 0.01)


@pytest.mark.parametrize(
    ("name", "cause"), [("cuda", "no NVIDIA GPU"), ("tensorrt", "no NVIDIA GPU"), ("gpu", "unknown")]
)
def test_a_named_runtime_never_falls_back(recipe, name, cause, monkeypatch):
    monkeypatch.setattr(hardware, "has_gpu", lambda: False)
    with pytest.raises(InputError, match=f"^runtime {name}: {cause}"):
        open_engine(recipe, 0, name)


def test_only_auto_passes_over_a_gpu_that_torch_cannot_use(recipe, tmp_path, builds, monkeypatch, caplog):
    monkeypatch.setattr(hardware, "has_gpu", lambda: True)
    monkeypatch.setattr(hardware, "find_spec", lambda _: None)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert open_engine(recipe, 0, "auto", tmp_path).runtime == "cpu"
    assert "cannot use this GPU" in caplog.text
    with pytest.raises(InputError, match="cannot use this GPU"):
        open_engine(recipe, 0, "cuda", tmp_path)
    with pytest.raises(InputError, match=r"\.\[tensorrt\]"):
        open_engine(recipe, 0, "tensorrt", tmp_path)


def test_no_core_spins_while_the_belt_is_empty(spec, engine):
    time.sleep(0.3)  # for threads that other tests woke
    idle_cpu_s = []
    for _ in range(5):
        engine.run(spec.golden_inputs)
        before_s = time.process_time()
        time.sleep(0.05)
        idle_cpu_s.append(time.process_time() - before_s)
    assert np.median(idle_cpu_s) < 0.002  # processor time, which a loaded machine does not lengthen


@pytest.mark.parametrize("name", ["cuda", "tensorrt"])
def test_a_gpu_runtime_proves_itself_when_built_and_when_cached(recipe, spec, name, tmp_path):
    if cause := hardware.why_absent(name):
        pytest.skip(cause)
    for _ in range(2):
        engine = open_engine(recipe, 0, name, tmp_path)
        assert engine.runtime == name
        check_golden(engine, spec, 0.05)
