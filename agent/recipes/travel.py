"""The direction of travel that a capture measured. Its frames, one for each part, no longer show it."""

from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from depthgate.models.errors import InputError, causes

FILE = "travel.json"  # at the top of a capture


class _Travel(BaseModel):
    degrees: float = Field(ge=-360, le=360)  # as for --travel


def write_travel(capture: Path, degrees: float) -> None:
    (capture / FILE).write_text(_Travel(degrees=round(degrees, 1)).model_dump_json() + "\n")


def read_travel(capture: Path) -> float | None:
    file = capture / FILE
    if not file.is_file():
        return None
    try:
        return _Travel.model_validate_json(file.read_bytes()).degrees
    except ValidationError as error:
        raise InputError(f"{file}: {causes(error)}") from None
