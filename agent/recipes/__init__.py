"""What a technician does beside a station, running or not: capture, recalibrate, change recipes and verify."""
