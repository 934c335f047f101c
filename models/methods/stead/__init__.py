"""STEAD, which finds anomalies in the video of the moving line."""
