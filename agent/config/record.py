"""The `record` section of the station file."""

from pydantic import Field

from .section import Section


class RecordSettings(Section):
    quota_mb: float = Field(10_000, ge=1, description="The most that frames and results take together")
    min_free_mb: float = Field(500, ge=0, description="Old frames are deleted to keep this much of the disk free")
    pass_every: int = Field(100, ge=0, description="Keep the frame of one pass in this many; 0 keeps no pass at all")
    near_miss: float = Field(
        0.85, gt=0, le=1, description="Keep each pass that scores over this share of the threshold"
    )
    recent_passes: int = Field(1000, ge=0, le=100_000, description="Keep the frames of so many of the latest passes")
    fault_every_s: float = Field(10, ge=0, description="Keep one frame of each kind of fault in this many seconds")
