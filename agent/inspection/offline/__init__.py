"""Inspecting frames from disk without a station, for the `inspect` and `bench` commands."""
