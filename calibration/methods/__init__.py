"""Fitting a check to crops of good parts. Each method's module has a `fit_for(lesson)`."""
