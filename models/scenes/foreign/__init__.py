"""Foreign objects: whatever lies on a belt that is no part, and that calibration did not see there."""
