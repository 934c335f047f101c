"""Fitting prototypical residual networks to good parts, real defects and made ones."""
