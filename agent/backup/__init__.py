"""A whole station in one file. `save` writes it and `restore` makes a station of it."""
