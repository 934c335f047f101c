"""The sections of the station file for changes of product, drift alarms and known parts."""

from typing import Annotated

from pydantic import Field

from .plc import ProtocolName
from .section import FilePath, Section

KNOWN_PART = r"^([^=,]{1,64}=)?(good|bad)$"


class ChangeoverSettings(Section):
    source: ProtocolName | None = Field(None, description="The one link that may choose the product")
    recipes: dict[Annotated[int, Field(ge=1, le=65535)], FilePath] = Field({}, description="By the PLC's number")


class DriftSettings(Section):
    brightness: float = Field(0.1, gt=0, description="The share by which the belt may get lighter or darker")
    tint: float = Field(0.05, gt=0, description="The share by which its red or blue may change against its green")
    rejects_in_a_row: int = Field(12, ge=0, description="0 turns this alarm off")
    reject_rate: float = Field(0.3, ge=0, le=1, description="The share of the last 20 parts; 0 turns this alarm off")


class VerifySettings(Section):
    parts: tuple[Annotated[str, Field(pattern=KNOWN_PART)], ...] = Field((), description="In the order they are run")
