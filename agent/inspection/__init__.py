"""From a frame to its verdict. docs/architecture.md gives the order in which to read these files."""
