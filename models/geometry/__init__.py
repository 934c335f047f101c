"""From a frame's pixels to places on the belt: the plane, a part's pose, and its crop."""
