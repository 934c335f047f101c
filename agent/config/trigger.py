"""The `trigger` section of the station file."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from .plc import ProtocolName
from .section import Section


class TriggerSettings(Section):
    mode: Literal["free", "plc", "every"]
    deadline_ms: float = Field(500, gt=0, le=600_000, description="From the trigger, or else from exposure")
    settle_ms: float = Field(0, ge=0, description="plc: the wait between a trigger and its exposure")
    source: ProtocolName = Field("mqtt", description="The one link that may trigger and acknowledge")
    max_delay_ms: float = Field(100, gt=0, description="plc: how long a trigger with a time stamp may be on its way")
    parts: Literal["all", "nearest"] = Field("all", description="plc: which of the parts in view a trigger is about")
    window: tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt] | None = Field(
        None, description="plc: X,Y,W,H in pixels, in which a part's centre lies at its trigger"
    )

    @property
    def deadline_s(self) -> float:
        return self.deadline_ms / 1000

    @property
    def settle_s(self) -> float:
        return self.settle_ms / 1000

    @model_validator(mode="after")
    def _settles_in_time(self) -> "TriggerSettings":
        if self.settle_ms >= self.deadline_ms:
            raise ValueError("settle_ms must be less than deadline_ms")
        return self
