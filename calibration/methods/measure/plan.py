"""The --measure file: which measurements a recipe makes, where on the part, and within what limits."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from depthgate.models.errors import InputError, causes
from depthgate.models.frame import Frame
from depthgate.models.methods.measure.check import TOOLS

from ...datasets import read_frames

MAX_MEASUREMENTS = 32
NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,31}")  # also serves as a PLC tag, a column and a label
MAX_LIMIT = 1e9

Pixel = Annotated[int, Field(ge=0, le=16384)]
Side = Annotated[int, Field(ge=1, le=16384)]
Region = Annotated[
    tuple[Pixel, Pixel, Side, Side],
    BeforeValidator(lambda given: given.split(",") if isinstance(given, str) else given),
]
Number = Annotated[float, Field(ge=-MAX_LIMIT, le=MAX_LIMIT)]
M = TypeVar("M", bound=BaseModel)


class Tolerance(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    min: Number | None = None
    max: Number | None = None

    @model_validator(mode="after")
    def _in_order(self) -> "Tolerance":
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is over max")
        return self


class Entry(Tolerance):
    """One measurement."""

    tool: str
    region: Region | None = None
    reference: Region | None = None
    feature: Literal["raised", "sunk", "coloured"] | None = None
    contrast: Annotated[Number, Field(gt=0)] | None = None
    master: Number | None = None

    @property
    def asked(self) -> dict[str, Any]:
        """What is measured and where. While that stays the same, all that was learned for it holds."""
        return self.model_dump(mode="json", exclude={"min", "max", "master"}, exclude_none=True)

    @model_validator(mode="after")
    def _suits_its_tool(self) -> "Entry":
        if self.tool not in TOOLS:
            raise ValueError(f"tool: must be one of {', '.join(TOOLS)}")
        if self.reference and self.tool != "step":
            raise ValueError("reference is for a step")
        if self.tool == "step" and not (self.region or self.reference):
            raise ValueError("a step needs a region, a reference or both")
        if (self.feature or self.contrast) and self.tool != "count":
            raise ValueError("feature and contrast are for a count")
        if self.master is not None and not TOOLS[self.tool].takes_master:
            raise ValueError(f"a master cannot correct a {self.tool}")
        return self


class _Shared(BaseModel):
    """The keys of the file that are not measurements."""

    model_config = ConfigDict(allow_inf_nan=False)

    mm_per_pixel: float | None = Field(None, ge=1e-6, le=1e3)
    master_frames: Path | None = None


@dataclass(frozen=True)
class Plan:
    origin: str  # the file, for messages
    entries: dict[str, Entry]
    mm_per_pixel: float | None = None
    master_frames: Sequence[Frame] = ()

    @classmethod
    def parse(cls, contents: object, path: Path) -> "Plan":
        """From the YAML of the file at this path. Raises InputError."""
        if not isinstance(contents, dict):
            raise InputError(f"{path}: expected a measurement on each line, such as `top: {{tool: height, max: 12}}`")
        shared = parsed(_Shared, contents, str(path))
        named = {name: given for name, given in contents.items() if name not in _Shared.model_fields}
        if len(named) > MAX_MEASUREMENTS:
            raise InputError(f"{path}: holds {len(named)} measurements, and a recipe takes {MAX_MEASUREMENTS} at most")
        for name, given in named.items():
            if not NAME.fullmatch(name):
                raise InputError(f"{path}: {name!r}: a name is a letter, and then up to 31 letters, digits or _")
            if not isinstance(given, dict):
                raise InputError(f"{path}: {name}: expected its keys in braces, such as {{tool: height}}")
        entries = {name: parsed(Entry, given, f"{path}: {name}") for name, given in named.items()}
        if shared.master_frames and all(entry.master is None for entry in entries.values()):
            raise InputError(
                f"{path}: master_frames has no effect until a measurement has the master's value in `master`"
            )
        master_frames = read_frames(path.parent / shared.master_frames) if shared.master_frames else ()
        return cls(str(path), entries, shared.mm_per_pixel, master_frames)


def parsed(model: type[M], given: object, origin: str) -> M:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise InputError(f"{origin}: {causes(error)}") from None
