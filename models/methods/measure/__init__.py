"""Measurements: dimensions of a part, each with its tolerance. They need no graph and no runtime."""
