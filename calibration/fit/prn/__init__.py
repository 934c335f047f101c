"""Fitting prototypical residual networks to good parts, real defects and made ones."""

from .fit import PrnFit

fit_for = PrnFit
