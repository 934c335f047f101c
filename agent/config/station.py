"""The station file as a whole, and its loader."""

from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError, model_validator

from depthgate.models.errors import InputError, causes

from .camera import CameraSettings
from .cell import CellSettings
from .maintenance import ChangeoverSettings, DriftSettings, VerifySettings
from .plain_yaml import read_yaml
from .plc.mqtt import MqttSettings
from .record import ModbusSettings, RecordSettings, SparkplugSettings
from .section import FilePath, Section
from .web import WebSettings


class TriggerSettings(Section):
    mode: Literal["free", "plc", "every"]
    deadline_ms: float = Field(500, gt=0, le=600_000, description="From the trigger, or else from exposure")
    settle_ms: float = Field(0, ge=0, description="plc: the wait between a trigger and its exposure")
    source: Literal["mqtt", "modbus", "sparkplug"] = Field("mqtt", description="plc: the one link that may trigger")
    parts: Literal["all", "nearest"] = Field("all", description="plc: which of the parts in view a trigger is about")

    @model_validator(mode="after")
    def _settles_in_time(self) -> "TriggerSettings":
        if self.settle_ms >= self.deadline_ms:
            raise ValueError("settle_ms must be less than deadline_ms")
        return self


class StationFile(Section):
    station: str = Field(pattern=r"^\w[\w.-]*$", max_length=64)
    recipe: FilePath
    recipe_number: int = Field(1, ge=0, le=65535, description="What the PLC calls this recipe")
    label: str | None = Field(None, min_length=1, max_length=128, description="The batch's, until one is set")
    runtime: Literal["auto", "cpu", "cpu32", "cuda", "tensorrt"] = "auto"
    state_dir: FilePath = Field(Path("state"), validate_default=True)
    allow_remote_replay: bool = Field(False, description="Let a replay or a simulation signal to other machines")
    shadow: bool = Field(False, description="Inspect and record, but send the PLC nothing")
    camera: CameraSettings
    trigger: TriggerSettings
    cell: CellSettings = Field(default_factory=CellSettings)
    mqtt: MqttSettings | None = Field(default_factory=MqttSettings)
    record: RecordSettings = Field(default_factory=RecordSettings)
    modbus: ModbusSettings | None = None
    sparkplug: SparkplugSettings | None = None
    web: WebSettings = Field(default_factory=WebSettings)
    changeover: ChangeoverSettings = Field(default_factory=ChangeoverSettings)
    drift: DriftSettings = Field(default_factory=DriftSettings)
    verify: VerifySettings = Field(default_factory=VerifySettings)

    @property
    def may_signal_afar(self) -> bool:
        """A replay or a simulation never drives another machine by accident."""
        return self.camera.live or self.allow_remote_replay

    def products(self) -> dict[int, Path]:
        """The recipes that this file names, by the PLC's number."""
        listed = self.changeover.recipes
        if any(path.stem == self.recipe.stem for path in listed.values()):
            return listed
        return {0 if self.recipe_number in listed else self.recipe_number: self.recipe} | listed

    def number_of(self, product: str) -> int:
        """0 for a product that has none."""
        return next((number for number, path in self.products().items() if path.stem == product), 0)

    @model_validator(mode="after")
    def _links_fit(self) -> "StationFile":
        links = {"mqtt": self.mqtt, "modbus": self.modbus, "sparkplug": self.sparkplug}
        if self.trigger.mode == "plc" and links[self.trigger.source] is None:
            raise ValueError(f"trigger.source: {self.trigger.source} is not configured")
        if self.changeover.source and links[self.changeover.source] is None:
            raise ValueError(f"changeover.source: {self.changeover.source} is not configured")
        if len({path.stem for path in self.changeover.recipes.values()}) < len(self.changeover.recipes):
            raise ValueError("changeover.recipes: two files have the same name, which is what tells products apart")
        if self.sparkplug and not self.mqtt:
            raise ValueError("sparkplug: needs the mqtt section, for its broker")
        return self


def read_station_file(path: Path) -> StationFile:
    keys = read_yaml(path)
    if not isinstance(keys, dict):
        raise InputError(f"{path}: expected keys such as station, recipe and trigger")
    try:
        return StationFile.model_validate(keys, context={"folder": path.absolute().parent})
    except ValidationError as error:
        cause = causes(error)
        if isinstance(mqtt := keys.get("mqtt"), dict) and "password" in mqtt:
            # Between braces, a comma cuts a password in two, and its second half becomes a key with no value.
            for key in (key for key, value in mqtt.items() if not value):
                cause = cause.replace(f"mqtt.{key}: unknown key", "mqtt: a key without a value; quote the password")
        raise InputError(f"{path}: {cause}") from None
