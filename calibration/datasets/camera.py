"""camera.json: the geometry and the depth unit of the frames beside it and below it.

It may also be spelt as Open3D or the RealSense SDK save intrinsics, or hold OpenCV's camera matrix.
"""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt, ValidationError

from depthgate.models.camera.lens import Lens
from depthgate.models.camera.registration import Rig
from depthgate.models.errors import InputError, causes

CAMERA_FILE = "camera.json"
OTHER_CAMERA_FILES = ("intrinsic.json", "intrinsics.json", "camera_intrinsic.json", "camera_intrinsics.json")
LARGEST_FILE_BYTES = 1_000_000
USUAL_UNIT_MM = 1.0  # Open3D's default, and that of every RealSense but the D405
MATRIX_KEYS = ("intrinsic_matrix", "camera_matrix", "K")
DISTORTION_KEYS = ("coeffs", "dist_coeffs", "distortion_coefficients", "D")
FISHEYE_MODELS = ("theta", "kannala", "equidistant", "fisheye")


class Keys(BaseModel):
    """Keys that are not listed are the user's own, such as a serial number."""

    model_config = ConfigDict(allow_inf_nan=False)


class LensKeys(Keys):
    width: PositiveInt
    height: PositiveInt
    fx: PositiveFloat
    fy: PositiveFloat
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()

    def lens(self) -> Lens:
        return Lens(self.width, self.height, self.fx, self.fy, self.cx, self.cy, self.distortion)


class RigKeys(Keys):
    lens: LensKeys
    rotation: tuple[float, ...]
    translation_mm: tuple[float, ...]


class CameraKeys(LensKeys):
    depth_unit_m: PositiveFloat | None = None
    rig: RigKeys | None = None


class UnitKeys(Keys):
    depth_unit_m: PositiveFloat | None = None


class ScaleKeys(Keys):
    depth_scale: PositiveFloat

    def unit_m(self) -> float:
        """The SDK's scale is the metres in a step, and Open3D's is the steps in a metre. No step is over a metre."""
        unit_m = min(self.depth_scale, 1 / self.depth_scale)
        return float(f"{unit_m:.6g}")  # the SDK holds it as a float32, which makes 0.001 into 0.0010000000475


@dataclass(frozen=True)
class CameraFile:
    path: Path
    lens: Lens | None  # None if it gives only the unit
    depth_unit_mm: float | None = None
    rig: Rig | None = None
    has_usual_unit: bool = False  # it gives no unit, and is in a form that has none

    @classmethod
    def find(cls, folder: Path, names: tuple[str, ...] = (CAMERA_FILE,)) -> "CameraFile | None":
        """The nearest one in this folder or above it: by the path as it was typed, then by where its links lead."""
        typed, linked = folder.absolute(), folder.resolve()
        places = (linked, *linked.parents) if ".." in typed.parts else (typed, *typed.parents, *linked.parents)
        paths = (place / name for place in places for name in names)
        return next((cls.read(path) for path in paths if path.is_file()), None)

    @classmethod
    def read(cls, path: Path) -> "CameraFile":
        if path.stat().st_size > LARGEST_FILE_BYTES:
            raise InputError(f"{path}: is larger than 1 MB")
        try:
            return cls._of(path, json.loads(path.read_bytes(), object_pairs_hook=_without_contradiction))
        except ValidationError as error:
            raise InputError(f"{path}: {causes(error)}") from None
        except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
            raise InputError(f"{path}: is not JSON: {error}") from None
        except ValueError as error:
            raise InputError(f"{path}: {error}") from None

    @classmethod
    def _of(cls, path: Path, stored: Any) -> "CameraFile":
        if not isinstance(stored, dict):
            raise ValueError("expected an object with width, height, fx, fy, cx, cy and depth_unit_m")
        unit_m = UnitKeys.model_validate(stored).depth_unit_m
        if unit_m is None and "depth_scale" in stored:
            unit_m = ScaleKeys.model_validate(stored).unit_m()
        unit_mm = unit_m and _tidy(unit_m * 1000)
        if unit_mm and set(stored) <= {"depth_unit_m", "depth_scale"}:
            return cls(path, None, unit_mm)
        translated = None if "cx" in stored else _translated(stored)
        keys = CameraKeys.model_validate(translated or stored)
        rig = Rig(keys.rig.lens.lens(), keys.rig.rotation, keys.rig.translation_mm) if keys.rig else None
        if translated and not unit_mm:
            return cls(path, keys.lens(), USUAL_UNIT_MM, rig, has_usual_unit=True)
        return cls(path, keys.lens(), unit_mm, rig)

    def text(self) -> str:
        assert self.lens
        keys = CameraKeys(
            **asdict(self.lens),
            depth_unit_m=self.depth_unit_mm and _tidy(self.depth_unit_mm / 1000),
            rig=RigKeys(**asdict(self.rig)) if self.rig else None,
        )
        return keys.model_dump_json(indent=1, exclude_defaults=True) + "\n"


def _without_contradiction(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    for key, value in pairs:
        if keys.setdefault(key, value) is not value and keys[key] != value:
            raise ValueError(f"{key} is given twice")
    return keys


def _translated(stored: dict[str, Any]) -> dict[str, Any] | None:
    """Another tool's keys as ours. None if they are no tool's that we know."""
    for wrapper in ("intrinsic", "intrinsics"):
        if isinstance(stored.get(wrapper), dict):
            stored = stored | stored[wrapper]
    keys = {key.removeprefix("image_"): value for key, value in stored.items()}
    if matrix_key := next((key for key in MATRIX_KEYS if key in keys), None):
        keys |= _pinhole_of_matrix(matrix_key, keys[matrix_key])
    elif "ppx" in keys and "ppy" in keys:
        keys |= {"cx": keys["ppx"], "cy": keys["ppy"]}
    elif "cx" not in keys:
        return None
    model = str(keys.get("model", keys.get("distortion_model", ""))).lower()
    if any(name in model for name in FISHEYE_MODELS):
        raise ValueError(f"its lens model, {model}, is not supported")
    if distortion_key := next((key for key in DISTORTION_KEYS if key in keys), None):
        keys["distortion"] = () if model.endswith("none") else _numbers(distortion_key, keys[distortion_key])
    return keys


def _pinhole_of_matrix(key: str, stored: Any) -> dict[str, float]:
    """Open3D lists the matrix column by column, and OpenCV row by row. Its zeros tell which."""
    numbers = _numbers(key, stored)
    if len(numbers) == 9 and numbers[8] == 1:
        as_rows = np.reshape(numbers, (3, 3))
        for matrix in (as_rows, as_rows.T):
            if not matrix[2, :2].any():
                return {"fx": matrix[0, 0], "fy": matrix[1, 1], "cx": matrix[0, 2], "cy": matrix[1, 2]}
    raise ValueError(f"{key}: must be the nine numbers of a camera matrix")


def _numbers(key: str, stored: Any) -> list[float]:
    """From a list, a list of rows, or OpenCV's {rows, cols, data}."""
    try:
        return list(np.array(stored["data"] if isinstance(stored, dict) else stored, float).ravel())
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"{key}: must be a list of numbers") from None


def _tidy(value: float) -> float:
    """Without the last-digit error of going between metres and millimetres."""
    return float(f"{value:.12g}")
