"""Depth files: pictures, NumPy arrays and bare 16-bit values, and the unit that they are in."""

from pathlib import Path

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError

from .images import LARGEST_FRAME_PX, TOO_LARGE, decoding, read_depth_picture

NPY, RAW = ".npy", ".raw"
METRES_BELOW = 20  # no belt is 20 m from its camera, or under 20 mm, so floating-point numbers tell their unit
MAX_DISTANCE_MM = 100_000  # beyond any depth camera: 16 bits of 1 mm end at 65 m
SAMPLE_STEP = 8  # pixels between those that a frame's usual distance is taken from


def read_depth(path: Path, raw_size: tuple[int, int] | None = None) -> Array:
    """(H, W) uint16 or float32 in the camera's unit, 0 where missing. A .raw file needs its width and height."""
    suffix = path.suffix.lower()
    if suffix == RAW and raw_size:
        return _read_raw(path, *raw_size)
    stored = _read_npy_depth(path) if suffix == NPY else read_depth_picture(path)
    if stored.dtype.kind == "u" and stored.itemsize == 2:
        return np.array(stored, np.uint16, order="C")
    depth = np.array(stored, np.float32, order="C")
    depth[~(np.isfinite(depth) & (depth > 0))] = 0
    return depth


def open_npy(path: Path) -> Array:
    """The array, mapped and not yet read."""
    with decoding(path):
        stored: Array = np.lib.format.open_memmap(path, mode="r")  # type: ignore[no-untyped-call,unused-ignore]
    if stored.size > LARGEST_FRAME_PX * (3 if stored.shape[-1:] == (3,) else 1):
        raise InputError(f"{path}: {TOO_LARGE}")
    return stored


def depth_unit_mm(path: Path, depth: Array, stated_mm: float, stated_by: Path) -> float:
    """The stated unit. Scripts often save metres beside the unit that they have already applied, which is no doubt."""
    sample = depth[::SAMPLE_STEP, ::SAMPLE_STEP]
    measured = sample[sample > 0]
    if not measured.size:
        return stated_mm
    usual = float(np.median(measured))
    distance_mm = usual * stated_mm
    if depth.dtype.kind == "f" and usual < METRES_BELOW and distance_mm < METRES_BELOW:
        return 1000.0
    if distance_mm > MAX_DISTANCE_MM:
        found = f"with steps of {stated_mm:g} mm, by {stated_by}, the scene is {distance_mm:,.0f} mm away"
        raise InputError(f"{path}: {found}; give depth_unit_m, the metres of one step, in camera.json")
    return stated_mm


def _read_npy_depth(path: Path) -> Array:
    stored = open_npy(path)
    depth = stored.squeeze()
    if depth.ndim != 2 or depth.dtype.kind not in "uif" or depth.itemsize == 1:
        found = f"holds {stored.dtype} {stored.shape}"
        raise InputError(f"{path}: {found}, not one depth of 16 bits or more for each pixel")
    return depth


def _read_raw(path: Path, width: int, height: int) -> Array:
    if width * height > LARGEST_FRAME_PX:
        raise InputError(f"{path}: {TOO_LARGE}")
    with decoding(path):
        size_bytes = path.stat().st_size
        if size_bytes != 2 * width * height:
            needed = f"{width}x{height} depths of 16 bits take {2 * width * height:,}"
            raise InputError(f"{path}: has {size_bytes:,} bytes, but {needed}")
        return np.fromfile(path, "<u2").reshape(height, width)
