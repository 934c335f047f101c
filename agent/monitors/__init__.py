"""What watches the line over time and raises alarms. No verdict waits for a monitor."""
