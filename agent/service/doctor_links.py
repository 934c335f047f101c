"""`doctor`'s check of each PLC link that the station file turns on. MQTT has the `broker` check instead."""

from collections.abc import Iterator

from depthgate.models.errors import InputError

from ..config import StationFile
from ..config.plc.login import Login
from ..inspection.alarms import Alarm, link_alarm
from ..plc import PROTOCOLS
from .diagnosis import Diagnosis, StationStatus


def check_links(config: StationFile, status: StationStatus) -> Iterator[Diagnosis]:
    for name in PROTOCOLS:
        if name != "mqtt" and config.protocol(name):
            yield _from_station(name, status) if status is not None else _probe(name, config)
    if status and (refusal := status["alarms"].get(Alarm.PLC_REFUSED)):
        yield Diagnosis("commands", "failed", refusal, "name the PLC's link in trigger.source or changeover.source")


def _from_station(name: str, status: StationStatus) -> Diagnosis:
    """A running station holds the port or the PLC's connection, so it is asked."""
    if not status:
        return Diagnosis(name, "warning", "left alone, as a station is running", "run doctor with sudo")
    if trouble := status["alarms"].get(link_alarm(name)):
        return _failed(name, trouble)
    if (duplicate := status["alarms"].get(Alarm.DUPLICATE_STATION)) and duplicate.startswith(f"{name}:"):
        return Diagnosis(name, "failed", duplicate, "give each station blocks of its own in the PLC")
    return Diagnosis(name, "ok", "the running station's link is up")


def _probe(name: str, config: StationFile) -> Diagnosis:
    driver, section = PROTOCOLS[name], config.protocol(name)
    logins = [login for login in (section, getattr(section, "reader", None)) if isinstance(login, Login)]
    if any(login.lacks_credential for login in logins):
        return Diagnosis(name, "warning", "only the service gets the password", "run doctor while the station runs")
    try:
        driver.check(config)
        return Diagnosis(name, "ok", driver.probe(config) if driver.probe else "its extra is installed")
    except (InputError, OSError) as error:
        return _failed(name, str(error))


def _failed(name: str, trouble: str) -> Diagnosis:
    return Diagnosis(name, "failed", trouble, f"check the {name} section, the network and the other end")
