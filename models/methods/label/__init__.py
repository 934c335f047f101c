"""The check of a part against its label."""
