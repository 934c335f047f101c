"""The running station and its command line."""

# setup.cfg reads the version through the symlink, so a checkout without symlinks fails to build.
__version__ = "0.3.0"
