"""Fitting crossmodal feature mapping, as published."""
