"""Fixtures that several folders of tests share."""

import fcntl
import os
import pickle
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """Each parallel worker keeps to its own cores: the libraries' spinning threads crawl when they share one."""
    if worker := getattr(config, "workerinput", None):
        cores, place = sorted(os.sched_getaffinity(0)), int(worker["workerid"].removeprefix("gw"))
        os.sched_setaffinity(0, cores[place % len(cores) :: worker["workercount"]])


@pytest.fixture(scope="session")
def need():
    """need(found, what): skip on a user's machine when something is absent, and fail in CI."""

    def check(found, what):
        if not found:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
        return found

    return check


@pytest.fixture(scope="session")
def program(need):
    """program(name): the path of a system program."""
    return lambda name: need(shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin"), f"the program {name}")


@pytest.fixture(scope="session")
def shared_data(need):
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    need(folder.is_dir(), "the real data in ../shared/data")
    return folder


@pytest.fixture(scope="session", autouse=True)
def _own_engine_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DEPTHGATE_CACHE", str(tmp_path_factory.mktemp("engines")))
        yield


@pytest.fixture(scope="session")
def made_once(tmp_path_factory, request):
    """made_once(name, make): the path that `make(path)` has written. Parallel workers share it."""
    folder = tmp_path_factory.getbasetemp()
    if hasattr(request.config, "workerinput"):
        folder = folder.parent

    def path_of(name, make):
        with (folder / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / name).exists():
                make(folder / name)
        return folder / name

    return path_of


@pytest.fixture(scope="session")
def cookie_set(made_once):
    """A small rendered tree, with the default camera."""
    from depthgate.agent.simulator import write_set

    return made_once("cookie", lambda path: write_set("cookie", path, train=32, validation=8, good=8, defects=2))


@pytest.fixture(scope="session")
def cookie_calibration(cookie_set, made_once):
    from depthgate.calibration.calibrate import Options, calibrate
    from depthgate.calibration.datasets import read_samples

    def make(path):
        path.write_bytes(pickle.dumps(calibrate(read_samples(cookie_set), Options(size="tiny"))))

    return pickle.loads(made_once("cookie.pickle", make).read_bytes())


@pytest.fixture(scope="session")
def cookie_recipe(cookie_calibration, tmp_path_factory):
    """The path of a real Tiny recipe for `cookie_set`, with its CPU engine in the cache."""
    from depthgate.models.runtimes import prime_cache

    recipe = cookie_calibration.recipe.write(tmp_path_factory.mktemp("recipe") / "cookie.recipe")
    prime_cache(recipe)
    return recipe.path


@pytest.fixture(scope="module")
def tensorrt(need):
    """The runtime's module, as far as it works without a GPU."""
    from gpu_rig import tensorrt_without_gpu

    need(find_spec("torch_tensorrt"), "torch-tensorrt; without a GPU, the packages in .ci/tensorrt.txt")
    with tensorrt_without_gpu() as module:
        yield module


@pytest.fixture(scope="module")
def dry_run(tensorrt):
    """dry_run(spec): raises unless the graph keeps its golden scores in FP16, can be captured, and converts whole."""
    from depthgate.models.runtimes.engine import Engine
    from depthgate.models.runtimes.golden import check_golden

    from gpu_rig import check_for_gpu, in_half_precision

    def run(spec, batch=1):
        check_golden(Engine("tensorrt", {1: in_half_precision(tensorrt, spec)}), spec, tensorrt.RUNTIME.tolerance)
        return check_for_gpu(tensorrt, spec, batch)

    return run


@pytest.fixture(scope="session")
def photo():
    """photo(("cookie", "good", x_mm, y_mm, degrees), ..., seed=0, **camera): a rendered frame of these parts."""
    import numpy as np

    from depthgate.agent.simulator import FAMILIES, SimulatedCamera
    from depthgate.agent.simulator.defects import make_part
    from depthgate.agent.simulator.render import Placed, render

    def take(*parts, seed=0, **camera):
        rng = np.random.default_rng([77, seed])
        scene = [Placed(make_part(FAMILIES[family], kind, rng), *pose) for family, kind, *pose in parts]
        return render(scene, SimulatedCamera(**camera), rng)[0]

    return take
