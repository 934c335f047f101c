"""The recipe: one view and a list of checks, in one file that is complete, offline and never changes."""

import hashlib
import json
import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from .arrays import Array, Stored
from .errors import InputError, causes
from .frame import Frame
from .kinds.naming import NamedDefect, Namer
from .measurement import Gauge, MeasurementSpec
from .method_table import traits_of
from .taught import PICTURE_PREFIX, PicturesOnDisk, Taught
from .view import View

FORMAT = 2
READABLE = ("1", "2")  # format 1 lacks some fields, whose defaults give its behaviour
LARGEST_BYTES = 2 << 30


@dataclass(frozen=True, eq=False)
class CheckSpec:
    method: str
    threshold: float
    settings: dict[str, Any]
    weights: dict[str, Stored]
    golden_inputs: tuple[Stored, ...]  # the graph's inputs for a few crops; an engine must reproduce their scores
    golden_scores: Stored
    unseen_scores: Stored  # of good parts, each by a fit that did not see it; the threshold came from these
    tables: dict[str, Stored] = field(default_factory=dict)  # what `prepare`, `finish` or a later fit needs
    options: dict[str, Any] = field(default_factory=dict)  # where empty, those of the recipe's `made`
    # By kind, the smallest made mark that calibration saw it stop: mm, or pixels. None where the largest passed.
    marks: dict[str, float | None] = field(default_factory=dict)
    hand_factor: float = 1.0  # by which a person has moved the threshold from where calibration put it


@dataclass(frozen=True)
class Made:
    """How a recipe was made, and what to expect of it."""

    at: str  # ISO 8601, UTC
    by_version: str
    options: dict[str, Any]
    frames: int
    parts: int  # distinct good ones
    left_out: tuple[str, ...]
    summary: tuple[str, ...]


@dataclass(frozen=True)
class MadeFor:
    """The live camera behind a recipe's frames. The names are the station file's; None is the factory value."""

    serial: str | None = None
    exposure_us: float | None = None
    gain: float | None = None
    white_balance_k: float | None = None
    depth_exposure_us: float | None = None
    laser_power_mw: float | None = None
    depth_gain: float | None = None
    depth_unit_mm: float | None = None
    preset: str | None = None
    gamma: float | None = None
    contrast: float | None = None
    saturation: float | None = None
    sharpness: float | None = None
    # False for a recipe of format 1 whose frames did not say. It has always run with the station file's settings, and
    # the factory's for the rest.
    known: bool = True


@dataclass(frozen=True, eq=False)
class Contents:
    view: View
    checks: tuple[CheckSpec, ...]
    made: Made
    smallest_defect: float = 0.0  # mm², or pixels where the camera gives no scale
    camera: MadeFor | None = None  # None when the frames did not say
    watches: tuple[CheckSpec, ...] = ()  # of the stream of frames; they raise alarms, and no verdict waits for them
    taught: Taught = field(default_factory=Taught)
    measurements: tuple[MeasurementSpec, ...] = ()
    gauge: Gauge | None = None  # with measurements
    named: tuple[NamedDefect, ...] = ()  # examples of kinds of defect

    @property
    def graphs(self) -> tuple[CheckSpec, ...]:
        return self.checks + self.watches

    def mismatch(self, frame: Frame) -> str | None:
        """Why this frame cannot be from its camera. A watch takes frames of any size."""
        return self.view.mismatch(frame) if self.checks else None

    def conformed(self, frame: Frame) -> Frame:
        """The frame as its checks see it."""
        return self.view.conformed(frame) if self.checks else frame

    @property
    def needs_label(self) -> bool:
        """A label check is always the last."""
        return bool(self.checks) and traits_of(self.checks[-1].method).needs_label

    def checksum(self) -> str:
        """Equal for equal contents, whatever files they came from."""
        tensors: dict[str, Array] = {}
        return _checksum(CONTENTS.dump_json(self, context=tensors).decode(), tensors)


CONTENTS = TypeAdapter(Contents)


@dataclass(frozen=True, eq=False)
class Recipe(Contents):
    """A safetensors file whose header holds the format's number, the JSON, and a checksum over all of it."""

    path: Path = field(default=Path("unsaved"), kw_only=True)
    sha: str = field(default="", kw_only=True)
    format: int = field(default=FORMAT, kw_only=True)  # of its file
    pictures: Mapping[str, Array] = field(default_factory=dict, kw_only=True)  # the files of the taught frames

    @property
    def name(self) -> str:
        return self.path.stem

    @cached_property
    def namer(self) -> Namer:
        return Namer(self.named)

    @classmethod
    def read(cls, path: Path | str) -> "Recipe":
        path = Path(path)
        header, tensors, pictures = _load(path)
        if _checksum(header["recipe"], tensors, pictures) != header.get("sha256"):
            raise InputError(f"{path}: the recipe is damaged or was altered: its checksum is wrong")
        try:
            contents = CONTENTS.validate_python(json.loads(header["recipe"]), context=tensors)
        except ValidationError as error:
            raise InputError(f"{path}: {causes(error)}") from None
        if header["depthgate"] == "1" and contents.camera is None:
            contents = replace(contents, camera=MadeFor(known=False))
        if not contents.graphs:
            raise InputError(f"{path}: the recipe holds no check")
        return cls(
            **vars(contents), path=path, sha=header["sha256"], format=int(header["depthgate"]), pictures=pictures
        )

    @staticmethod
    def peek(path: Path) -> dict[str, Any]:
        """The sha, time, thresholds and origin that a file claims, without reading or checking its weights."""
        header, _, _ = _load(path, with_tensors=False)
        try:
            told = json.loads(header["recipe"])
            thresholds = [check["threshold"] for check in told["checks"]]
            made_at, origin = told["made"]["at"], "".join(told["made"]["summary"][:1])
            return {"sha": header["sha256"], "made_at": made_at, "thresholds": thresholds, "origin": origin}
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path}: the recipe is damaged or was altered") from None

    @staticmethod
    def without_weights(path: Path) -> Contents:
        """To draw with, in a fraction of the time and memory. The checksum is not checked."""
        header, _, pictures = _load(path, with_tensors=False)
        try:
            told = json.loads(header["recipe"])
            specs = told["checks"] + told.get("watches", [])
            weights = {key for spec in specs for kind in ("weights", "tables") for key in spec.get(kind, {}).values()}
            for spec in specs:
                spec.update(weights={}, tables={})
            with safe_open(path, "numpy") as file:
                tensors = {key: file.get_tensor(key) for key in set(file.keys()) - weights - set(pictures)}
            return CONTENTS.validate_python(told, context=tensors)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(f"{path}: the recipe is damaged or was altered") from None

    def write(self, path: Path | str) -> "Recipe":
        """Returns the saved recipe."""
        path = Path(path)
        tensors: dict[str, Array] = {}
        text = CONTENTS.dump_json(self, context=tensors).decode()
        pictures = {key: self.pictures[key] for frame in self.taught.frames for key in frame.pictures.values()}
        sha = _checksum(text, tensors, pictures)
        write_whole(path, save(tensors | pictures, {"depthgate": str(FORMAT), "recipe": text, "sha256": sha}))
        return replace(self, path=path, sha=sha, format=FORMAT, pictures=PicturesOnDisk(path, tuple(pictures)))


def write_whole(path: Path, content: bytes) -> None:
    """A power cut leaves the old file or the new one, and once this has returned, the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as draft:
        with (Path(draft) / "new").open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        Path(file.name).replace(path)
    sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    """Force the names of its files onto the disk."""
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def _load(path: Path, with_tensors: bool = True) -> tuple[dict[str, str], dict[str, Array], PicturesOnDisk]:
    if not path.is_file():
        raise InputError(f"{path}: no such recipe file")
    if path.stat().st_size > LARGEST_BYTES:
        raise InputError(f"{path}: larger than {LARGEST_BYTES >> 30} GB, so not a recipe")
    path.open("rb").close()  # safetensors reports a file that we may not read as one that is not there
    try:
        with safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            if "recipe" not in header or "depthgate" not in header:
                raise InputError(f"{path}: not a depthgate recipe")
            if header["depthgate"] not in READABLE:
                raise InputError(f"{path}: recipe format {header['depthgate']!r} needs a newer depthgate")
            keys = file.keys()
            pictures = PicturesOnDisk(path, tuple(key for key in keys if key.startswith(PICTURE_PREFIX)))
            others = [key for key in keys if with_tensors and not key.startswith(PICTURE_PREFIX)]
            return header, {key: file.get_tensor(key) for key in others}, pictures
    except SafetensorError:
        raise InputError(f"{path}: not a depthgate recipe, or cut short") from None


def _checksum(text: str, *groups: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(text.encode())
    for tensors in groups:
        for key in sorted(tensors):
            tensor = tensors[key]
            digest.update(f"{key}{tensor.dtype}{tensor.shape}".encode())
            digest.update(tensor.data)
    return digest.hexdigest()
