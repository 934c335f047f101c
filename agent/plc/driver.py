"""What a protocol offers to the station."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from ..config import StationFile
from ..inspection.port import PlcPort


class Link(Protocol):
    """An open connection or server. It runs its own threads, and reconnects by itself."""

    def close(self) -> None:
        """Send or write what is held, within a few seconds at most."""


class Driver(NamedTuple):
    """Both functions are called only if the protocol has its section. They load its libraries, which may be absent."""

    check: Callable[[StationFile], None]  # raises InputError for what could never work; touches no network
    open: Callable[[StationFile, PlcPort, float], Link]  # may wait so many seconds for its first connection
    also_reads: tuple[str, ...] = ()  # other sections, on whose change the link is opened again
