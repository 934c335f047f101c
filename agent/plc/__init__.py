"""The PLC protocols, and the one table of them. Each has a folder, and sees the station only through a `PlcPort`."""

from . import modbus, mqtt, sparkplug
from .driver import Driver

# By the key of their section in the station file. Links are opened, and given each verdict, in this order.
PROTOCOLS: dict[str, Driver] = {
    "mqtt": mqtt.DRIVER,
    "modbus": modbus.DRIVER,
    "sparkplug": sparkplug.DRIVER,
}
