"""The station as a service: systemd, the control socket and its commands, metrics, install and doctor."""
