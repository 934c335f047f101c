import pytest

from depthgate.agent.service import doctor_runtime, install
from depthgate.models.runtimes import hardware, probe


@pytest.fixture
def gpu_where(monkeypatch):
    """gpu_where({"cuda": "cuda"}): all libraries are there, but only these runtimes give an engine, of this name.

    Returns a list of the recipes that get tried.
    """

    def set_up(working):
        tried = []

        def child(_function, runtime, recipe):
            tried.append(recipe)
            if runtime not in working:
                raise RuntimeError("cannot open libcudss.so.0")
            return working[runtime].encode()

        for module in (hardware, doctor_runtime, install):
            monkeypatch.setattr(module, "has_gpu", lambda: True)
        monkeypatch.setattr(hardware, "find_spec", lambda name: True)
        monkeypatch.setattr(probe, "call_in_child", child)
        return tried

    return set_up
