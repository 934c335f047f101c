"""OPC UA: a server for SCADA and for PLCs that are clients, and a client for a PLC's own server."""

from importlib import import_module

from depthgate.models.errors import InputError

from ...config import StationFile
from ...config.plc.opcua import OwnCertificate
from ...inspection.port import PlcPort
from ..block.mirror import PlcMemory
from ..driver import Driver, Link, client_driver
from ..listen import probe_port


def _check_files(settings: OwnCertificate) -> None:
    import_module(".variants", __name__)  # names the extra, if that is missing
    from .certificate import read_identity

    if settings.cert_file and settings.key_file:
        read_identity(settings.cert_file, settings.key_file)


def _check_server(config: StationFile) -> None:
    settings = config.opcua
    assert settings
    if not (config.may_signal_other_machines or settings.host.is_loopback):
        raise InputError(f"opcua.host: a replay or a simulation needs allow_remote_replay to serve on {settings.host}")
    _check_files(settings)
    for login in settings.logins:
        if not login.secret():
            raise InputError(f"opcua: {login.username} needs a password")


def _open_server(config: StationFile, port: PlcPort, wait_s: float) -> Link:
    from .server import OpcUaServer

    assert config.opcua
    server = OpcUaServer(port, config.opcua, config.state_dir)
    server.first_attempt_over.wait(wait_s)
    return server


def _probe_server(config: StationFile) -> str:
    assert config.opcua
    return probe_port(config.opcua.host, config.opcua.port)


def _check_client(config: StationFile) -> None:
    settings = config.opcua_client
    assert settings
    _check_files(settings)
    from .certificate import read_certificate

    settings.secret()  # raises if its file cannot be read
    if settings.server_cert_file:
        read_certificate(settings.server_cert_file)


def _connect(config: StationFile) -> PlcMemory:
    from .client import PlcNodes

    assert config.opcua_client
    return PlcNodes(config.opcua_client, config.station, config.state_dir)


_CLIENT = client_driver("opcua_client", _check_client, _connect)


def _probe_client(config: StationFile) -> str:
    from .certificate import identity_files

    settings = config.opcua_client
    assert settings
    assert _CLIENT.probe
    cert_file, _ = identity_files(settings, config.state_dir)
    if settings.is_encrypted and not cert_file.exists():  # to connect would make it, and under this user's name
        raise InputError(f"the station makes {cert_file} at its first start, and the PLC must then trust it")
    return _CLIENT.probe(config)


SERVER_DRIVER = Driver(_check_server, _open_server, _probe_server)
CLIENT_DRIVER = _CLIENT._replace(probe=_probe_client)
