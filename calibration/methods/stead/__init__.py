"""Calibrating and evaluating STEAD, the watch of a moving line."""
