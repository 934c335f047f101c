"""`doctor`'s check of the runtime. One that needs a GPU is ok only once an engine of it has given the right scores."""

from pathlib import Path

from depthgate.models.runtimes.hardware import has_gpu, needs_gpu, why_absent
from depthgate.models.runtimes.probe import first_that_works

from .diagnosis import Diagnosis, StationStatus

MEND_GPU = "see to the driver, torch and torch-tensorrt (docs/runtimes.md, docs/jetson.md)"


def check_runtime(runtime: str, recipe: Path | None, status: StationStatus) -> Diagnosis:
    """A running station has passed the golden check itself, and is spared a second engine on its GPU."""
    if runtime != "auto" and (cause := why_absent(runtime)):
        return Diagnosis("runtime", "failed", f"{runtime}: {cause}", "install that, or set runtime: auto")
    if status and status["runtime"]:
        return _diagnosis(runtime, status["runtime"], f"the running station uses {status['runtime']}")
    if status is not None and has_gpu() and needs_gpu(runtime):
        found = "not tried, as a station is starting or cannot be asked"
        return Diagnosis("runtime", "warning", found, "run doctor again once it is ready, with sudo")

    outcome = first_that_works(runtime, recipe)
    if outcome.serving is None:
        return Diagnosis("runtime", "failed", "; ".join(outcome.refusals), f"{MEND_GPU}, or set runtime: auto")
    found = f"auto takes {outcome.serving}" if runtime == "auto" else f"{outcome.serving} is usable"
    if outcome.golden_checked:
        found += ", and its engine passed the golden check"
    return _diagnosis(runtime, outcome.serving, "; ".join([*outcome.refusals, found]))


def _diagnosis(asked: str, serving: str, found: str) -> Diagnosis:
    """A warning if the runtime that serves is slower than the best that was asked for."""
    best = asked
    if asked == "auto":
        best = "tensorrt" if has_gpu() else "cpu"
    if serving == best:
        return Diagnosis("runtime", "ok", found)
    mend = why_absent(best) or MEND_GPU
    if serving == "tensorrt32":
        mend = "FP16 is not exact enough here; another TensorRT may mend that, or set runtime: tensorrt32"
    return Diagnosis("runtime", "warning", f"{found}; {best} would be faster", mend)
