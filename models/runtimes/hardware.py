"""Which runtimes this machine can offer, found without importing any of them."""

import ctypes
from importlib.util import find_spec
from pathlib import Path

RUNTIMES = ("tensorrt", "cuda", "cpu")  # best first


def has_gpu() -> bool:
    """Ask NVIDIA's driver, which honours CUDA_VISIBLE_DEVICES and is the same on a Jetson."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return bool(driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value)


def multiplies_bytes() -> bool:
    """Whether the processor has AVX2, with which 8 bits are quicker; with VNNI they are quicker still."""
    with Path("/proc/cpuinfo").open() as facts:
        return "avx2" in next((line for line in facts if line.startswith("flags")), "")


def why_absent(runtime: str) -> str | None:
    if runtime not in (*RUNTIMES, "cpu32"):
        return f"unknown; choose auto, {', '.join(RUNTIMES)}, cpu32"
    if not runtime.startswith("cpu") and not has_gpu():
        return "no NVIDIA GPU with a working driver was found"
    if runtime == "tensorrt" and not find_spec("torch_tensorrt"):
        return "torch-tensorrt is missing; in the checkout, run: pip install '.[tensorrt]'"
    return None


def runtimes_present() -> tuple[str, ...]:
    """Best first; `cpu` is always there."""
    return tuple(name for name in RUNTIMES if not why_absent(name))
