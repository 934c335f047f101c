"""A memory bank over classic features, as published."""
