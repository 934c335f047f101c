"""The frames of good parts that a recipe carries, so that it can be taught more and tested wherever it goes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open

from .arrays import Array
from .camera.lens import Lens
from .camera.registration import Rig
from .errors import InputError
from .geometry.measures import Limits

PICTURE_PREFIX = "taught/"  # of the tensors that hold picture files


@dataclass(frozen=True)
class TaughtFrame:
    digest: str  # of its pixels
    lot: int  # 0 for the frames that the view was learned from, and one more for each time that parts were added
    pictures: dict[str, str]  # the key of each tensor, by `colour` and `depth`
    lens: Lens | None
    rig: Rig | None
    depth_unit_mm: float


@dataclass(frozen=True)
class Taught:
    frames: tuple[TaughtFrame, ...] = ()
    fitted: tuple[str, ...] = ()  # the digests of the frames that a check has learned from, kept here or not
    first_limits: Limits | None = None  # the view's, before an added lot widened them


@dataclass(frozen=True)
class PicturesOnDisk(Mapping[str, Array]):
    """Each is read from the recipe's file when it is asked for, so a station holds none in memory."""

    path: Path
    names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __getitem__(self, name: str) -> Array:
        if name not in self.names:
            raise KeyError(name)
        try:
            with safe_open(self.path, "numpy") as file:
                picture: Array = file.get_tensor(name)
        except (SafetensorError, OSError):
            raise InputError(f"{self.path}: was replaced or removed while it was in use") from None
        return picture
