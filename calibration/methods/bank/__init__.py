"""Filling a memory bank of classic features."""
