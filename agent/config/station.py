"""The station file as a whole, and its loader."""

from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import Field, ValidationError, model_validator

from depthgate.models.errors import InputError, causes

from .camera import CameraSettings
from .cell import CellSettings
from .maintenance import ChangeoverSettings, DriftSettings, VerifySettings
from .plain_yaml import read_yaml
from .plc import PROTOCOL_NAMES, ProtocolSections
from .record import RecordSettings
from .section import FilePath
from .shifts import WHOLE_DAY, Calendar, ShiftStarts, ZoneName
from .trigger import TriggerSettings
from .web import WebSettings


class StationFile(ProtocolSections):
    station: str = Field(pattern=r"^\w[\w.-]*$", max_length=64)
    recipe: FilePath | None = Field(None, description="Without it, the station starts for set-up on its page")
    recipe_number: int = Field(1, ge=0, le=65535, description="What the PLC calls this recipe")
    label: str | None = Field(None, min_length=1, max_length=128, description="The batch's, until one is set")
    runtime: Literal["auto", "cpu", "cpu32", "cuda", "tensorrt", "tensorrt32"] = "auto"
    state_dir: FilePath = Field(Path("state"), validate_default=True)
    allow_remote_replay: bool = Field(False, description="Let a replay or a simulation signal to other machines")
    shadow: bool = Field(False, description="Inspect and record, but send the PLC nothing")
    shifts: ShiftStarts = Field(WHOLE_DAY, description="When each starts, by its name")
    time_zone: ZoneName | None = Field(None, description="Of shifts and reports; else the computer's")
    camera: CameraSettings
    trigger: TriggerSettings
    cell: CellSettings = Field(default_factory=CellSettings)
    record: RecordSettings = Field(default_factory=RecordSettings)
    web: WebSettings = Field(default_factory=WebSettings)
    changeover: ChangeoverSettings = Field(default_factory=ChangeoverSettings)
    drift: DriftSettings = Field(default_factory=DriftSettings)
    verify: VerifySettings = Field(default_factory=VerifySettings)

    @property
    def may_signal_other_machines(self) -> bool:
        """A replay or a simulation never drives another machine by accident."""
        return self.camera.live or self.allow_remote_replay

    @property
    def calendar(self) -> Calendar:
        return Calendar(self.shifts, ZoneInfo(self.time_zone) if self.time_zone else None)

    def products(self) -> dict[int, Path]:
        """The recipe files that this file names, by the PLC's number."""
        listed = self.changeover.recipes
        if self.recipe is None or any(path.stem == self.recipe.stem for path in listed.values()):
            return listed
        number = 0 if self.recipe_number in listed else self.recipe_number
        return {number: self.recipe} | listed

    def recipe_files(self) -> dict[str, Path]:
        """The same files, by the product's name."""
        return {path.stem: path for path in self.products().values()}

    def number_of(self, product: str) -> int:
        """The PLC's number for a product, or 0 if it has none."""
        return next((number for number, path in self.products().items() if path.stem == product), 0)

    @model_validator(mode="after")
    def _links_are_configured(self) -> "StationFile":
        if self.trigger.mode == "plc" and self.protocol(self.trigger.source) is None:
            raise ValueError(f"trigger.source: {self.trigger.source} is not configured")
        if source := self.changeover.source:
            section = self.protocol(source)
            if section is None:
                raise ValueError(f"changeover.source: {source} is not configured")
            if not section.can_select_product:
                raise ValueError(f"changeover.source: {source} cannot choose the product")
        if self.sparkplug and not self.mqtt:
            raise ValueError("sparkplug: needs the mqtt section, for its broker")
        return self

    @model_validator(mode="after")
    def _product_names_differ(self) -> "StationFile":
        names = {path.stem for path in self.changeover.recipes.values()}
        if len(names) < len(self.changeover.recipes):
            raise ValueError("changeover.recipes: two files have the same name, which is what tells products apart")
        return self


def read_station_file(path: Path) -> StationFile:
    keys = read_yaml(path)
    if not isinstance(keys, dict):
        raise InputError(f"{path}: expected keys such as station, recipe and trigger")
    try:
        return StationFile.model_validate(keys, context={"folder": path.absolute().parent})
    except ValidationError as error:
        message = causes(error)
        for name in PROTOCOL_NAMES:
            message = _without_password(message, name, keys.get(name))
        raise InputError(f"{path}: {_without_address(message, keys.get('camera'))}") from None


def _without_address(message: str, camera_keys: object) -> str:
    """Between braces, a comma cuts a stream's address in two, and the rest of its password becomes a key."""
    if not isinstance(camera_keys, dict) or "://" not in str(camera_keys.get("source")):
        return message
    for key, value in camera_keys.items():
        if not value:
            message = message.replace(f"camera.{key}: unknown key", "camera: a key without a value; quote the address")
    return message


def _without_password(message: str, section: str, keys: object) -> str:
    """Between braces, a comma cuts a password in two. Its second half becomes a key, which the message would name."""
    if not isinstance(keys, dict):
        return message
    for key, value in keys.items():
        message = _without_password(message, f"{section}.{key}", value)
        if "password" in keys and not value:
            advice = f"{section}: a key without a value; quote the password"
            message = message.replace(f"{section}.{key}: unknown key", advice)
    return message
