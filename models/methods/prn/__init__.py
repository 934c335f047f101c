"""Prototypical residual networks, which also learn from real defects."""
