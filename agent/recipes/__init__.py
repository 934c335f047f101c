"""A station's recipes: storing and activating them, capturing parts, recalibrating, and verifying."""
