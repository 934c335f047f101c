"""Revising a recipe: screening new parts, teaching them, and comparing the revision with the recipe in use."""
