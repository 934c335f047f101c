"""Fitting the default detector."""
