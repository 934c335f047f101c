"""The PLC protocols, and the one table of them. Each has a folder, and sees the station only through a `PlcPort`."""

from . import ethernet_ip, modbus, mqtt, opcua, s7, sparkplug
from .driver import Driver

# By the key of their section in the station file. Links are opened, and given each verdict, in this order.
PROTOCOLS: dict[str, Driver] = {
    "mqtt": mqtt.DRIVER,
    "modbus": modbus.DRIVER,
    "sparkplug": sparkplug.DRIVER,
    "opcua": opcua.SERVER_DRIVER,
    "opcua_client": opcua.CLIENT_DRIVER,
    "ethernet_ip": ethernet_ip.DRIVER,
    "s7": s7.DRIVER,
}
