"""Calibrating and evaluating the check of a part against its label."""
