"""One folder for each method of `table`: its options and its fit."""
