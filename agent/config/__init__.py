"""The station file, with a module for each section."""

from .station import StationFile, read_station_file

__all__ = ["StationFile", "read_station_file"]
