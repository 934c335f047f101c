"""The `camera` section of the station file."""

import os
from pathlib import Path
from typing import Annotated, Any, Final, Literal, get_args

from pydantic import Field, ValidationInfo, field_validator, model_validator

from .address import CameraAddress, camera_address
from .section import Section, beside_file

DEFAULT_FPS = 30  # of a live camera, and what a file without a rate is taken to have been recorded at
FACTORY: Final = "factory"  # as a setting's value: what the camera has when its power comes on
DEFAULT_DEPTH_EXPOSURE_US = 4000.0  # blurs by 1.2 mm at 0.3 m/s. A D455's own 33,000 suits a room, not a belt
READOUT_US = 1200  # a RealSense halves its rate when an exposure leaves less of the frame period than about this
REALSENSE_KEYS = (
    *("serial", "gamma", "contrast", "saturation", "sharpness"),
    *("depth_exposure_us", "depth_gain", "depth_unit_mm", "preset", "laser_power_mw"),
)

Pixels = Annotated[int, Field(ge=16, le=8192)]
Microseconds = Annotated[float, Field(gt=0)]
DepthUnit = Annotated[float, Field(ge=0.01, le=10)]
Preset = Literal["factory", "default", "high_accuracy", "high_density", "medium_density"]
FamilyName = Literal["cookie", "housing", "blister"]
EventName = Literal["jam", "pile_up", "tumble", "debris", "stop"]  # a stop is ordinary, and no anomaly


class SimulatedSettings(Section):
    cell: Literal["belt", "lanes", "fixture", "web"] = Field("belt", description="A plain belt, or one of the cells")
    family: FamilyName = Field("cookie", description="Which parts the belt carries")
    seed: int = Field(0, ge=0, description="The same seed gives the same belt")
    parts: int | None = Field(None, ge=1, le=100_000, description="End after this many parts; without it, never")
    defect_rate: float = Field(0.3, ge=0, le=1, description="The share of parts that have a defect")
    step_mm: float = Field(15, ge=0.1, le=100, description="Belt travel from one frame to the next")
    turn: float = Field(180, ge=0, le=180, description="The largest rotation of a part, in degrees")
    degrees: float = Field(0, ge=-360, le=360, description="lanes and web: the travel's direction in the picture")
    skew_ms: float = Field(0, ge=-50, le=50, description="lanes and web: by which colour is exposed after depth")
    exposure_ms: float = Field(0, ge=0, le=33, description="lanes and web: the colour exposure, which blurs")
    events: tuple[EventName, ...] = Field((), description="belt: what happens on it now and then, each in its turn")
    event_every: int = Field(150, ge=10, le=1_000_000, description="belt: about so many quiet frames between events")
    shrink: int = Field(1, ge=1, le=4, description="belt: the same view in so many times fewer pixels each way")

    @model_validator(mode="after")
    def _keys_suit_the_cell(self) -> "SimulatedSettings":
        if self.cell in ("belt", "fixture") and (self.degrees or self.skew_ms or self.exposure_ms):
            raise ValueError("degrees, skew_ms and exposure_ms are for the cells lanes and web")
        if self.cell != "belt" and (self.events or self.shrink > 1):
            raise ValueError("events and shrink are for the cell belt")
        return self


SourceName = Literal["realsense", "simulated"]


class CameraSettings(Section):
    source: SourceName | Path | CameraAddress = Field(
        description="Or a recording, a frames folder, a video device or its number, or the address of a stream"
    )
    fps: float | None = Field(
        None, gt=0, le=1000, description="RealSense: 30 if unset. Others: as fast as inspected, dropping nothing"
    )
    loop: bool = Field(False, description="Start again at the end of a recording, folder or simulated belt")
    serial: str | None = Field(None, description="Which RealSense; needed when several are attached")
    width: Pixels | None = Field(None, description="RealSense: the best mode it has if unset. Simulated: 640")
    height: Pixels | None = Field(None, description="Goes with width")
    exposure_us: float | None = Field(None, gt=0, description="Colour exposure; the camera's default if unset")
    gain: float | None = Field(None, ge=0, description="Colour gain; the camera's default if unset")
    white_balance_k: float | None = Field(None, gt=0, description="In kelvin; the camera's default if unset")
    gamma: float | None = Field(None, gt=0, description="Of colour; the camera's default if unset")
    contrast: float | None = Field(None, ge=0, description="Of colour; the camera's default if unset")
    saturation: float | None = Field(None, ge=0, description="Of colour; the camera's default if unset")
    sharpness: float | None = Field(None, ge=0, description="Of colour; the camera's default if unset")
    depth_exposure_us: Microseconds | Literal["factory"] | None = Field(None, description="4000 if unset")
    depth_gain: float | None = Field(None, ge=0, description="The camera's default if unset")
    depth_unit_mm: DepthUnit | Literal["factory"] | None = Field(None, description="0.1 if unset and within reach")
    preset: Preset | None = Field(None, description="How depth is computed; default if unset")
    laser_power_mw: float | None = Field(None, ge=0, description="The projector; the camera's default if unset")
    warm_up_frames: int = Field(15, ge=0, le=1000, description="Dropped after each connection, as they are dark")
    lost_after_s: float = Field(1.0, gt=0, description="This long without a new frame is a lost camera")
    latency_ms: float | None = Field(None, ge=0, le=10_000, description="From exposure to arrival. A stream: 200")
    simulated: SimulatedSettings = SimulatedSettings()

    @property
    def kind(self) -> str:
        """The source's key in the table of cameras."""
        if isinstance(self.source, CameraAddress):
            return "opencv"
        return "file" if isinstance(self.source, Path) else self.source

    @property
    def paced(self) -> bool:
        """False for a source that has no rate, and so waits for its reader."""
        return self.live or self.fps is not None

    @property
    def frame_period_s(self) -> float:
        return 1 / (self.fps or DEFAULT_FPS)

    @property
    def longest_exposure_us(self) -> float:
        """With which a RealSense keeps its frame rate."""
        return 1e6 * self.frame_period_s - READOUT_US

    @property
    def wanted_depth_exposure_us(self) -> float | None:
        """None for the camera's factory value."""
        if isinstance(self.depth_exposure_us, str):
            return None
        return self.depth_exposure_us or min(DEFAULT_DEPTH_EXPOSURE_US, float(int(self.longest_exposure_us)))

    @property
    def live(self) -> bool:
        """False for a replay or a simulation."""
        return self.kind not in ("file", "simulated")

    @field_validator("source", mode="before")
    @classmethod
    def _name_or_path(cls, source: Any, info: ValidationInfo) -> Any:
        names = get_args(SourceName)
        if isinstance(source, CameraAddress):
            return source
        if type(source) is int and source >= 0:
            source = str(source)
        if not isinstance(source, str | Path) or source == "":
            others = "a video device, the address of a stream, or the path of a recording or frames folder"
            raise ValueError(f"must be {', '.join(names)}, {others}")
        path = beside_file(Path(source), info)
        is_stored = os.path.isdir(path) or os.path.isfile(path)  # noqa: PTH112, PTH113 - Path's would raise, quoting it
        if isinstance(source, str) and not is_stored and (address := camera_address(source)):
            return address
        if isinstance(source, Path) or source.lower() not in names:
            return path
        # A name may be typed in any case, but an existing folder called `RealSense` is still a folder.
        return path if not source.islower() and path.exists() else source.lower()

    @field_validator("serial", mode="before")
    @classmethod
    def _quoted(cls, serial: Any) -> Any:
        if isinstance(serial, int):
            raise ValueError("put it in quotes, as YAML reads a number with a leading 0 as octal")
        return serial

    @model_validator(mode="after")
    def _fits_together(self) -> "CameraSettings":
        if (self.width is None) != (self.height is None):
            raise ValueError("give both width and height, or neither")
        if self.kind == "realsense" and self.fps is not None and not self.fps.is_integer():
            raise ValueError("a RealSense needs a whole number for fps")
        return self

    @model_validator(mode="after")
    def _keys_suit_the_source(self) -> "CameraSettings":
        """A key that did nothing would leave the user believing that it holds."""
        if not isinstance(self.source, CameraAddress):
            if self.latency_ms is not None:
                raise ValueError("latency_ms is for a video device or a stream")
            return self
        for key in REALSENSE_KEYS:
            if getattr(self, key) is not None:
                raise ValueError(f"{key} is for a RealSense")
        for key in ("exposure_us", "gain", "white_balance_k"):
            if getattr(self, key) is not None and not self.source.is_device:
                raise ValueError(f"{key} cannot be set over a stream; set it on the camera's own page")
        return self
