"""The station file."""

from .plc.mqtt import MqttSettings
from .station import StationFile, TriggerSettings, read_station_file

__all__ = ["MqttSettings", "StationFile", "TriggerSettings", "read_station_file"]
