"""camera.json: the geometry and the depth unit of the frames beside it and below it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt, ValidationError

from depthgate.models.camera.lens import Lens
from depthgate.models.camera.registration import Rig
from depthgate.models.errors import InputError, causes

CAMERA_FILE = "camera.json"
LARGEST_FILE_BYTES = 1_000_000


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


@dataclass(frozen=True)
class CameraFile:
    path: Path
    lens: Lens
    depth_unit_mm: float | None = None
    rig: Rig | None = None

    @classmethod
    def find(cls, folder: Path) -> "CameraFile | None":
        """The nearest one in this folder or above it: by the path as it was typed, then by where its links lead."""
        typed, linked = folder.absolute(), folder.resolve()
        places = (linked, *linked.parents) if ".." in typed.parts else (typed, *typed.parents, *linked.parents)
        return next((cls.read(place / CAMERA_FILE) for place in places if (place / CAMERA_FILE).is_file()), None)

    @classmethod
    def read(cls, path: Path) -> "CameraFile":
        if path.stat().st_size > LARGEST_FILE_BYTES:
            raise InputError(f"{path}: is larger than 1 MB")
        try:
            keys = CameraKeys.model_validate(json.loads(path.read_bytes()))
            rig = Rig(keys.rig.lens.lens(), keys.rig.rotation, keys.rig.translation_mm) if keys.rig else None
            return cls(path, keys.lens(), keys.depth_unit_m and _tidy(keys.depth_unit_m * 1000), rig)
        except ValidationError as error:
            raise InputError(f"{path}: {causes(error)}") from None
        except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
            raise InputError(f"{path}: is not JSON: {error}") from None
        except ValueError as error:
            raise InputError(f"{path}: {error}") from None

    def text(self) -> str:
        keys = CameraKeys(
            **asdict(self.lens),
            depth_unit_m=self.depth_unit_mm and _tidy(self.depth_unit_mm / 1000),
            rig=RigKeys(**asdict(self.rig)) if self.rig else None,
        )
        return keys.model_dump_json(indent=1, exclude_defaults=True) + "\n"


def _tidy(value: float) -> float:
    """Without the last-digit error of going between metres and millimetres."""
    return float(f"{value:.12g}")
