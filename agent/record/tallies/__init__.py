"""What the record keeps for reports: sums of the results by the minute, and when the station was ready."""
