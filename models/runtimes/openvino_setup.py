"""OpenVINO, imported without its telemetry, and how it is set up for a station."""

import os
import sys
from functools import cache

import cv2

# On import, OpenVINO's model converter reports to its makers over the network. Nothing here needs the converter.
_CONVERTER = "openvino.tools.ovc"
sys.modules.setdefault(_CONVERTER, None)  # type: ignore[arg-type]
import openvino  # noqa: E402
import openvino.opset13 as ops  # noqa: E402

if sys.modules[_CONVERTER] is None:
    del sys.modules[_CONVERTER]  # the program that imports depthgate may want it

__all__ = ["core", "openvino", "ops", "settings"]

MAX_THREADS = 8


@cache
def core() -> openvino.Core:
    return openvino.Core()


def settings(max_threads: int = MAX_THREADS) -> dict[str, object]:
    """For one graph at a time, with each layer in the precision that the model gives it."""
    threads = min(cv2.getNumberOfCPUs(), max_threads)  # OpenCV counts what a container or CPUAffinity= allows
    return {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        # With no core to spare, each thread is pinned. Linux would put two on one core, and leave the other to a fit.
        "ENABLE_CPU_PINNING": 1 < threads == len(os.sched_getaffinity(0)),
    }
