"""The handshake as a block of fields, which every link but MQTT and Sparkplug carries."""
