"""The blocks as variables of a PLC's own OPC UA server."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Any

from asyncua import Client, ua
from asyncua.crypto.security_policies import SecurityPolicyBasic256Sha256
from asyncua.crypto.uacrypto import CertProperties

from ...config.plc.clients import OpcUaClientSettings
from ..block.fields import COMMAND_FIELDS, STATUS_FIELDS, CommandBlock, StatusBlock, plc_name
from ..block.mirror import TIMEOUT_S
from .certificate import application_uri, own_identity, read_certificate
from .variants import variant

CONNECT_S = 10.0  # a small PLC takes seconds over the keys of a secure channel
SESSION_MS = 30_000  # a PLC has few sessions, and keeps a broken one for this long


class PlcNodes:
    """The library's event loop runs on the caller's thread, and only during a call."""

    def __init__(self, settings: OpcUaClientSettings, station: str, state_dir: Path) -> None:
        self._node_ids = {
            field: ua.NodeId.from_string(settings.nodes.replace("{block}", block).replace("{field}", plc_name(field)))
            for block, fields in (("Command", COMMAND_FIELDS), ("Status", STATUS_FIELDS))
            for field in fields
        }
        self._loop = asyncio.new_event_loop()
        self._client = Client(f"opc.tcp://{settings.address_text}", CONNECT_S, watchdog_intervall=CONNECT_S)
        try:
            self._loop.run_until_complete(self._connect(settings, station, state_dir))
            self._read(StatusBlock(), STATUS_FIELDS)  # so that a missing or mistyped variable is named at once
        except BaseException:
            self.close()
            raise

    def read(self) -> CommandBlock:
        values = self._read(CommandBlock(), COMMAND_FIELDS)
        values["label"] = values["label"] or ""  # an empty string may come as a null
        return CommandBlock(**values)

    def read_heartbeat(self) -> int:
        return int(self._read(StatusBlock(), ("heartbeat",))["heartbeat"])

    def write(self, status: StatusBlock, fields: tuple[str, ...]) -> None:
        # Siemens refuses a value that comes with a status code or a time stamp.
        values = [ua.DataValue(variant(getattr(status, field)), None) for field in fields]
        request = self._client.uaclient.write_attributes([self._node_ids[field] for field in fields], values)
        for field, outcome in zip(fields, self._run(request), strict=True):
            if not outcome.is_good():
                raise ConnectionError(f"writing {self._node_ids[field].to_string()}: {outcome.name}")

    def close(self) -> None:
        with suppress(Exception):  # the connection may be gone
            self._run(self._client.disconnect())
        self._loop.run_until_complete(self._end_tasks())
        self._loop.close()

    async def _connect(self, settings: OpcUaClientSettings, station: str, state_dir: Path) -> None:
        client = self._client
        client.name = client.description = f"depthgate {station}"
        client.application_uri = application_uri(station)
        client.session_timeout = SESSION_MS
        if settings.username:
            client.set_user(settings.username)
            client.set_password(settings.secret() or "")
        if settings.is_encrypted:
            assert settings.server_cert_file
            identity = own_identity(settings, station, state_dir)
            client.application_uri = identity.uri
            await client.set_security(
                SecurityPolicyBasic256Sha256,
                CertProperties(identity.certificate, "der"),
                CertProperties(identity.key, "der"),
                server_certificate=CertProperties(read_certificate(settings.server_cert_file), "der"),
            )
        await client.connect()

    async def _end_tasks(self) -> None:
        self._client.disconnect_socket()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _read(self, defaults: CommandBlock | StatusBlock, fields: tuple[str, ...]) -> dict[str, Any]:
        """Each variable must have the type of its field."""
        node_ids = [self._node_ids[field] for field in fields]
        answers = self._run(self._client.uaclient.read_attributes(node_ids, ua.AttributeIds.Value))
        for field, node_id, answer in zip(fields, node_ids, answers, strict=True):
            if answer.StatusCode and not answer.StatusCode.is_good():
                raise ConnectionError(f"reading {node_id.to_string()}: {answer.StatusCode.name}")
            found, wanted = answer.Value.VariantType, variant(getattr(defaults, field)).VariantType
            if found != wanted:
                raise TypeError(f"{node_id.to_string()} is {found.name}, and must be {wanted.name}")
        return {field: answer.Value.Value for field, answer in zip(fields, answers, strict=True)}

    def _run(self, request: Any) -> Any:
        return self._loop.run_until_complete(asyncio.wait_for(request, TIMEOUT_S))
