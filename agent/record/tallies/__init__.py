"""What reports read from the record: sums of the results by the minute, and when the station was ready."""
