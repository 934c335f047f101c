"""Organised point clouds, as depth, colour and the lens that saw them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile

from depthgate.models.arrays import Array
from depthgate.models.camera.lens import Lens
from depthgate.models.errors import InputError

from .depth import METRES_BELOW, NPY, open_npy
from .images import LARGEST_FRAME_PX, TOO_LARGE, decoding

PLY, PCD = ".ply", ".pcd"
LARGEST_FILE_MB = 500  # of a PLY or PCD, which is read whole; 12 megapixels with colour and normals take 340
MAX_PLY_HEADER_BYTES = 65_536
# The format's other names for types, such as float32, are NumPy's too.
PLY_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
PLY_COLOURS = ("red", "green", "blue"), ("r", "g", "b"), ("diffuse_red", "diffuse_green", "diffuse_blue")
MIN_POINTS = 50  # to fit a lens to
MAX_FIT_ERROR = 0.01  # of the frame's width or height; a real lens's distortion leaves a tenth of that
MAX_ASPECT = 8  # of the frames that a list of points is tried as
TRIAL_POINTS = 2000  # are enough to tell whether a list of points is in a frame's order


@dataclass(frozen=True, eq=False)
class Cloud:
    points: Array  # (H, W, 3) float32 x, y and z in the file's unit, all three 0 where missing
    colour: Array | None = None  # (H, W, 3) uint8 RGB

    def depth_mm(self) -> Array:
        """(H, W) float32, from a cloud in metres or millimetres."""
        depth = np.abs(self.points[..., 2])  # some tools look along -z
        in_mm = 2 * np.count_nonzero(depth > METRES_BELOW) > np.count_nonzero(depth)
        return np.asarray(depth if in_mm else depth * np.float32(1000))


def is_cloud_array(path: Path) -> bool:
    """Whether a NumPy file holds an x, y and z for each pixel, and not depth."""
    stored = open_npy(path)
    return stored.shape[-1:] == (3,) and stored.dtype.kind == "f"


def read_cloud(path: Path, size: tuple[int, int] | None = None) -> Cloud:
    """`size` is the frame's width and height, if they are known. A PLY does not store them."""
    suffix = path.suffix.lower()
    with decoding(path):
        if suffix in (PLY, PCD) and path.stat().st_size > LARGEST_FILE_MB * 1_000_000:
            raise InputError(f"{path}: is larger than the largest PLY or PCD file, {LARGEST_FILE_MB} MB")
        stored, colour = {PLY: _read_ply, PCD: _read_pcd, NPY: _read_npy}.get(suffix, _read_tiff)(path)
    points = np.array(stored, np.float32)
    points[~np.isfinite(points[..., 0] + points[..., 1] + points[..., 2])] = 0
    if points.ndim == 2:
        width, height = _frame_size(path, points, size)
        points = points.reshape(height, width, 3)
    if colour is None or not np.ptp(colour, axis=0).any():  # one value throughout only fills a format's field
        return Cloud(points)
    return Cloud(points, np.ascontiguousarray(colour, np.uint8).reshape(points.shape))


def fit_lens(paths: Iterable[Path]) -> Lens | None:
    """The pinhole of the first of these clouds that has points enough."""
    for path in paths:
        points = read_cloud(path).points
        height, width = points.shape[:2]
        flat = points.reshape(-1, 3)
        measured = np.flatnonzero(flat[:, 2])
        if len(measured) < MIN_POINTS or np.ptp(measured // width) == 0 or np.ptp(measured % width) == 0:
            continue
        if lens := _pinhole(flat, measured, width, height):
            return lens
        raise InputError(f"{path}: its x, y and z are not in the camera's own axes, so no lens fits them")
    return None


# Each reader gives the points, as (H, W, 3) or as a list (N, 3), and their colours (N, 3) if it has any.


def _read_tiff(path: Path) -> tuple[Array, None]:
    with tifffile.TiffFile(path) as tiff:
        series = tiff.series[0]
        if series.size > 3 * LARGEST_FRAME_PX:
            raise InputError(f"{path}: {TOO_LARGE}")
        if series.ndim != 3 or 3 not in (series.shape[0], series.shape[2]) or series.dtype.kind != "f":
            raise _not_points(path, series)
        points = series.asarray()
    return points if points.shape[2] == 3 else np.moveaxis(points, 0, 2), None


def _read_npy(path: Path) -> tuple[Array, None]:
    points = open_npy(path)
    if points.ndim not in (2, 3) or not is_cloud_array(path):
        raise _not_points(path, points)
    return points, None


def _read_ply(path: Path) -> tuple[Array, Array | None]:
    """Only the vertices are read, as one NumPy record each. Mesh libraries stumble over what PCL writes after them."""
    with path.open("rb") as file:
        encoding, count, record = _ply_header(file)
        if count * len(record.names or ()) > path.stat().st_size:
            raise ValueError("it is cut short")
        if encoding == "ascii":
            vertices = np.loadtxt(file, record, max_rows=count, ndmin=1) if count else np.zeros(0, record)
        else:
            vertices = np.fromfile(file, record.newbyteorder(">" if "big" in encoding else "<"), count)
    if len(vertices) < count:
        raise ValueError("it is cut short")
    points = np.column_stack([vertices["x"], vertices["y"], vertices["z"]])
    names = next((names for names in PLY_COLOURS if set(names) <= set(record.names or ())), None)
    if names is None:
        return points, None
    colours = np.column_stack([vertices[name] for name in names])
    if colours.dtype.kind == "f" and colours.max(initial=0) <= 1:
        return points, np.rint(colours * 255)
    return points, colours >> 8 if colours.dtype.kind == "u" and colours.max(initial=0) > 255 else colours


def _ply_header(file: BinaryIO) -> tuple[str, int, "np.dtype[np.void]"]:
    """The encoding, the number of vertices, and the record of one. The file is left at the first."""
    header, found, _ = file.read(MAX_PLY_HEADER_BYTES).partition(b"end_header")
    lines = [line.split() for line in header.decode("latin-1").splitlines() if line.strip()]
    elements = [index for index, line in enumerate(lines) if line[0] == "element"]
    if not found or lines[0] != ["ply"] or not elements or lines[elements[0]][1] != "vertex":
        raise ValueError("it is not a PLY file that begins with its vertices")
    file.seek(len(header))
    file.readline()
    encoding = next(line[1] for line in lines if line[0] == "format")
    of_vertex = lines[elements[0] : elements[1] if len(elements) > 1 else None]
    fields = [(line[-1], PLY_TYPES.get(line[1], line[1])) for line in of_vertex if line[0] == "property"]
    return encoding, int(of_vertex[0][2]), np.dtype(fields)


def _read_pcd(path: Path) -> tuple[Array, Array | None]:
    from pypcd4.pypcd4 import PointCloud

    cloud = PointCloud.from_path(path)
    fields, header = cloud.pc_data, cloud.metadata
    points = np.column_stack([fields["x"], fields["y"], fields["z"]])
    if min(header.width, header.height) > 1:
        points = points.reshape(header.height, header.width, 3)
    packed = next((fields[name] for name in ("rgb", "rgba") if name in header.fields), None)
    if packed is None:
        return points, None
    blue_green_red_alpha = np.ascontiguousarray(packed).view(np.uint8).reshape(-1, 4)
    return points, blue_green_red_alpha[:, 2::-1]


def _not_points(path: Path, stored: Any) -> InputError:
    return InputError(f"{path}: holds {stored.dtype} {stored.shape}, not a floating-point x, y and z for each pixel")


def _frame_size(path: Path, points: Array, known: tuple[int, int] | None) -> tuple[int, int]:
    """The width and height at which a list of points lies row by row, as a camera sees them."""
    count = len(points)
    measured = np.flatnonzero(points[:, 2])
    if len(measured) < MIN_POINTS and known and math.prod(known) == count:
        return known
    if len(measured) >= MIN_POINTS:
        trial = np.random.default_rng(0).choice(measured, TRIAL_POINTS)
        widths = np.arange(math.isqrt(count // MAX_ASPECT), math.isqrt(count * MAX_ASPECT) + 1)
        for width in widths[count % widths == 0].tolist():
            if _pinhole(points, trial, width, count // width):
                return width, count // width
    found = f"is an unorganised cloud: its {count:,} points are not one for each pixel, in the camera's order and axes"
    raise InputError(f"{path}: {found}; export it organised (ordered), with its missing points, or save depth pictures")


def _pinhole(points: Array, chosen: Array, width: int, height: int) -> Lens | None:
    """The lens that puts the chosen ones of these points (N, 3) at their pixels, if any does."""
    rows, columns = np.divmod(chosen, width)
    x, y, z = points[chosen].astype(np.float64).T
    fx, cx, error_x_px = _fit_line(x / z, columns)
    fy, cy, error_y_px = _fit_line(y / z, rows)
    fits = error_x_px < MAX_FIT_ERROR * width and error_y_px < MAX_FIT_ERROR * height
    return Lens(width, height, fx, fy, cx, cy) if fits else None


def _fit_line(rays: Array, pixels: Array) -> tuple[float, float, float]:
    """Focal length, centre and RMS error of `pixels = focal * rays + centre`."""
    design = np.column_stack([rays, np.ones_like(rays)])
    fitted = np.linalg.lstsq(design, pixels, rcond=None)[0]
    error = np.sqrt(np.mean((design @ fitted - pixels) ** 2))
    focal, centre = fitted.tolist()
    # Rounded, so that the folders of one camera get the same lens.
    return round(abs(focal), 2), round(centre, 2), float(error)
