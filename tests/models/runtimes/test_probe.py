import os
from dataclasses import replace

import pytest

from depthgate.models.runtimes import cuda, hardware, probe

from gpu_rig import SimulatedCuda


def test_without_a_recipe_an_untaught_detector_tells_a_right_engine_from_a_wrong_one(monkeypatch):
    from depthgate.models.runtimes import untaught

    spec = untaught.untaught_detector((56, 56))
    monkeypatch.setattr(untaught, "untaught_detector", lambda: spec)
    monkeypatch.setattr(hardware, "has_gpu", lambda: True)
    monkeypatch.setattr(cuda, "RUNTIME", replace(cuda.RUNTIME, versions=str, batches=(1,)))
    with SimulatedCuda():
        assert probe._open_engines("cuda", None) == b"cuda"
        spec.weights["extractor.encoder.embed.weight"][:] = 0
        with pytest.raises(Exception, match="scores a golden part"):
            probe._open_engines("cuda", None)


def test_a_library_that_crashes_is_passed_over_and_takes_no_other_process_with_it(monkeypatch):
    call_in_child = probe.call_in_child
    monkeypatch.setattr(probe, "runtimes_present", lambda: ("cuda", "cpu"))
    monkeypatch.setattr(probe, "call_in_child", lambda *_: call_in_child(os.abort))
    outcome = probe.first_that_works("auto", None)
    assert (outcome.chosen, outcome.refusals) == (
        "cpu",
        ("cuda does not work: the child process was ended by signal 6",),
    )
    assert probe.first_that_works("cuda", None).chosen is None
