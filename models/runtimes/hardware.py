"""Which runtimes this machine can offer, found without importing any of them."""

import ctypes
from importlib.util import find_spec
from pathlib import Path

RUNTIMES = ("tensorrt", "cuda", "cpu")  # best first
ONLY_BY_NAME = ("tensorrt32", "cpu32")  # the same in FP32


def has_gpu() -> bool:
    """Ask NVIDIA's driver, which honours CUDA_VISIBLE_DEVICES and is the same on a Jetson."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return bool(driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value)


def vector_flags() -> list[str]:
    """The processor's vector instruction sets, by Linux's names. A compiled engine is made for them."""
    with Path("/proc/cpuinfo").open() as lines:
        flags = next((line for line in lines if line.startswith(("flags", "Features"))), "")
    return [flag for flag in flags.split() if flag.startswith(("avx", "amx", "asimd", "sve"))]


def has_avx2() -> bool:
    """With AVX2, products in 8 bits are quicker than in floats."""
    return "avx2" in vector_flags()


def has_vnni() -> bool:
    return any(flag in ("avx_vnni", "avx512_vnni") for flag in vector_flags())


def has_bfloat16() -> bool:
    return "avx512_bf16" in vector_flags()


def needs_gpu(runtime: str) -> bool:
    return not runtime.startswith("cpu")


def why_absent(runtime: str) -> str | None:
    """None if its GPU and libraries are there. That does not show that it works."""
    if runtime not in RUNTIMES + ONLY_BY_NAME:
        return f"unknown; choose auto, {', '.join(RUNTIMES + ONLY_BY_NAME)}"
    if needs_gpu(runtime) and not has_gpu():
        return "no NVIDIA GPU with a working driver was found"
    if runtime.startswith("tensorrt") and not find_spec("torch_tensorrt"):
        return "torch-tensorrt is missing; in the checkout, run: pip install '.[tensorrt]'"
    return None


def runtimes_present() -> tuple[str, ...]:
    """Best first; `cpu` is always there."""
    return tuple(name for name in RUNTIMES if not why_absent(name))
