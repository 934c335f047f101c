"""What every source of frames offers."""

from typing import Protocol

from depthgate.models.frame import Frame


class CameraLost(Exception):
    """The camera gives no fresh frames now. It keeps reconnecting by itself. The message says why."""


class CameraStuck(CameraLost):
    """A call to the camera's driver does not return. Only a restart of the process mends that."""


class EndOfFrames(Exception):
    """A recording, folder or simulated belt has given its last frame."""


class Camera(Protocol):
    @property
    def live(self) -> bool:
        """False for a replay or a simulation."""

    @property
    def paced(self) -> bool:
        """False when the source waits for its reader and drops nothing."""

    @property
    def dropped(self) -> int:
        """Frames that a newer one replaced before they were read."""

    def read(self, timeout_s: float) -> Frame | None:
        """The newest unseen frame, or None on time-out. Raises CameraLost, EndOfFrames, or InputError for a file."""

    def close(self) -> None:
        """Never hangs."""
