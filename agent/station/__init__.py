"""Puts a station together and runs it: start, wiring, changes of recipe, reload and stop."""
