"""Crossmodal feature mapping, as published."""
