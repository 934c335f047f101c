"""Revising a recipe without a new fit, and comparing two recipes on known parts."""
