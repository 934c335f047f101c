"""One folder for each method of `method_table`, imported only when a recipe uses it."""
