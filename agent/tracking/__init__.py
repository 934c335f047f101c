"""Following parts from frame to frame, so that each is inspected once."""
