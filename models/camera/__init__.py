"""The camera model: intrinsics, and the registration of depth to colour."""
