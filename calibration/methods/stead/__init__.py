"""A watch of the moving line: clips in, recipe out, and its figures. Only the fit loads torch."""

from .calibrate import calibrate_watch
from .evaluate import WatchEvaluation, evaluate_watch

__all__ = ["WatchEvaluation", "calibrate_watch", "evaluate_watch"]
