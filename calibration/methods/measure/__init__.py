"""Setting up measurements: from the --measure file and good parts to what each tool needs."""
