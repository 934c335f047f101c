"""What a protocol offers to the station."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import NamedTuple, Protocol

from depthgate.models.errors import InputError

from ..config import StationFile
from ..config.plc.clients import ClientSettings
from ..inspection.port import PlcPort
from .block.mirror import Mirror, PlcMemory, describe


class Link(Protocol):
    """An open connection or server. It runs its own threads, and reconnects by itself."""

    def close(self) -> None:
        """Send or write what is held, within a few seconds at most."""


class Driver(NamedTuple):
    """The functions are called only if the protocol has its section. They load its libraries, which may be absent."""

    check: Callable[[StationFile], None]  # raises InputError for what could never work; touches no network
    open: Callable[[StationFile, PlcPort, float], Link]  # may wait so many seconds for its first connection
    # For `doctor`, while no station runs: says what works, or raises InputError. It writes nothing.
    probe: Callable[[StationFile], str] | None = None
    also_reads: tuple[str, ...] = ()  # other sections, on whose change the link is opened again


def missing_extra(protocol: str, extra: str) -> InputError:
    return InputError(f"{protocol}: needs its extra; in the checkout, run: pip install '.[{extra}]'")


def client_driver(
    name: str, check_more: Callable[[StationFile], object], connect: Callable[[StationFile], PlcMemory]
) -> Driver:
    """The driver of a protocol by which the station reads and writes the blocks in a PLC's own memory."""

    def settings_of(config: StationFile) -> ClientSettings:
        settings = config.protocol(name)
        assert isinstance(settings, ClientSettings)
        return settings

    def check(config: StationFile) -> None:
        settings = settings_of(config)
        if not (config.may_signal_other_machines or settings.on_this_machine):
            address = settings.address_text
            raise InputError(f"{name}: a replay or a simulation needs allow_remote_replay to write to {address}")
        check_more(config)

    def open_link(config: StationFile, port: PlcPort, wait_s: float) -> Link:
        link = Mirror(port, name, settings_of(config), partial(connect, config))
        link.first_attempt_over.wait(wait_s)
        return link

    def probe(config: StationFile) -> str:
        settings = settings_of(config)
        try:
            with closing(connect(config)) as memory:
                memory.read()
        except Exception as error:  # each library has errors of its own
            raise InputError(describe(error, settings)) from None
        return f"{settings.address_text} has both blocks"

    return Driver(check, open_link, probe)
