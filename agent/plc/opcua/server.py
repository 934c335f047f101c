"""The station's OPC UA server. Each field of the blocks is a variable of one object."""

import asyncio
import threading
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from asyncua import Server, ua
from asyncua.common.callback import CallbackType, ServerItemCallback

from ... import __version__
from ...config.plc.opcua import OpcUaSettings
from ...inspection.port import PlcPort, Refused
from ..block.commands import CommandReader
from ..block.fields import COMMAND_FIELDS, CommandBlock, StatusBlock, plc_name
from ..block.writer import StatusWriter, Write
from ..listen import RETRY_S, listen
from .access import Users, secure
from .certificate import application_uri, own_identity
from .variants import variant

NAMESPACE = "urn:depthgate"
NAMESPACE_INDEX = 2  # after OPC UA's own and the application's
TICK_S = 0.05
MAX_CLOSE_S = 3.0
MAX_MESSAGE_BYTES = 1 << 20
MARKER = "opcua-written"  # in the state folder


def _node_id(field: str) -> ua.NodeId:
    return ua.NodeId.from_string(f"ns={NAMESPACE_INDEX};s={plc_name(field)}")


COMMAND_NODES = {_node_id(field): field for field in COMMAND_FIELDS}


class OpcUaServer:
    def __init__(self, port: PlcPort, settings: OpcUaSettings, state_dir: Path) -> None:
        self.first_attempt_over = threading.Event()
        self._port = port
        self._settings = settings
        self._state_dir = state_dir
        self._closing = threading.Event()
        self._loop: asyncio.AbstractEventLoop | None = None  # while it serves
        self._commands = CommandReader(port, state_dir / MARKER)
        self._writer = StatusWriter(port, "opcua", self._wake)
        self._thread = threading.Thread(target=self._run, name="opcua", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._wake()
        self._thread.join(MAX_CLOSE_S)

    def _wake(self) -> None:
        if loop := self._loop:
            with suppress(RuntimeError):  # it has just closed
                loop.call_soon_threadsafe(self._has_news.set)

    def _report_trouble(self, trouble: str | None) -> None:
        if trouble:
            self._port.report_link(trouble)
            self.first_attempt_over.set()

    def _run(self) -> None:
        # The library binds the port itself, but only after a second of work that is not worth repeating in vain.
        while listener := listen(self._settings.host, self._settings.port, self._report_trouble, self._closing):
            listener.close()
            try:
                asyncio.run(self._serve())
            except Exception as error:  # whatever went wrong, this thread must live to try again
                self._report_trouble(f"cannot serve: {str(error) or type(error).__name__}")
                self._closing.wait(RETRY_S)

    async def _serve(self) -> None:
        self._has_news, self._updating = asyncio.Event(), asyncio.Lock()
        self._command = CommandBlock()
        self._published: dict[str, ua.Variant] = {}
        self._server = await self._new_server()
        self._writer.start_again()
        await self._update()
        if self._closing.is_set():
            return
        async with self._server:
            self._loop = asyncio.get_running_loop()
            self._port.report_link(None)
            self.first_attempt_over.set()
            while not self._closing.is_set():
                with suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(self._has_news.wait(), TICK_S)
                self._has_news.clear()
                await self._update()
                await self._publish(self._texts())
                self._commands.update_alarm()

    async def _new_server(self) -> Server:
        settings, station = self._settings, self._port.status().station
        identity = own_identity(settings, station, self._state_dir) if settings.logins or settings.cert_file else None
        server = Server(user_manager=Users(settings))
        server.limits.max_message_size = MAX_MESSAGE_BYTES
        server.application_type = ua.ApplicationType.Server
        await server.init()
        host = f"[{settings.host}]" if settings.host.version == 6 else settings.host
        server.set_endpoint(f"opc.tcp://{host}:{settings.port}")
        server.set_server_name(f"depthgate {station}")
        server.product_uri = NAMESPACE
        await server.set_build_info(NAMESPACE, "depthgate", "depthgate", __version__, "", datetime.now(timezone.utc))
        await server.set_application_uri(identity.uri if identity else application_uri(station))
        await secure(server, settings, identity)

        await server.register_namespace(NAMESPACE)
        folder = await server.nodes.objects.add_object(_node_id("depthgate"), f"{NAMESPACE_INDEX}:Depthgate")
        blocks = asdict(CommandBlock()) | asdict(StatusBlock())
        for field, value in ({name: variant(value) for name, value in blocks.items()} | self._texts()).items():
            node = await folder.add_variable(_node_id(field), f"{NAMESPACE_INDEX}:{plc_name(field)}", value)
            await node.set_writable(field in COMMAND_FIELDS)
            if isinstance(value.Value, list):
                await node.write_value_rank(ua.ValueRank.OneDimension)
        server.subscribe_server_callback(CallbackType.PostWrite, self._after_write)
        return server

    def _texts(self) -> dict[str, ua.Variant]:
        """What a screen wants besides the status block."""
        status = self._port.status()
        return {
            "state": variant(status.state),
            "recipe_name": variant(status.recipe),
            "alarms": ua.Variant(sorted(status.alarms), ua.VariantType.String),
            "measurement_names": ua.Variant(list(self._port.measurement_names()), ua.VariantType.String),
        }

    async def _after_write(self, event: ServerItemCallback, _dispatcher: Any) -> None:
        """All values of one request act together, in whatever order it lists them."""
        items, outcomes = event.request_params.NodesToWrite, event.response_params
        written = {
            COMMAND_NODES[item.NodeId]: self._stored(item.NodeId)
            for item, outcome in zip(items, outcomes, strict=True)
            if item.NodeId in COMMAND_NODES and outcome.is_good()
        }
        if not written:
            return
        self._command = replace(self._command, **written)
        try:
            self._commands.obey(self._command, has_trigger="trigger" in written)
        except Refused:
            outcomes[:] = [ua.StatusCode(ua.UInt32(ua.StatusCodes.BadInvalidState))] * len(outcomes)
        await self._update()  # before the answer, so that the next read shows what the write has done

    def _stored(self, node_id: ua.NodeId) -> Any:
        """The library also takes a null or an array, which count as the field's default."""
        default = getattr(CommandBlock(), COMMAND_NODES[node_id])
        stored = self._server.read_attribute_value(node_id).Value
        return stored.Value if stored and type(stored.Value) is type(default) else default

    async def _update(self) -> None:
        async with self._updating:
            for write in self._writer.writes(self._commands.trigger_seen):
                await self._publish(_variants(write))

    async def _publish(self, values: dict[str, ua.Variant]) -> None:
        now: Any = datetime.now(timezone.utc)
        for field, value in values.items():
            if value != self._published.get(field):
                self._published[field] = value
                stamped = ua.DataValue(value, SourceTimestamp=now, ServerTimestamp=now)
                await self._server.write_attribute_value(_node_id(field), stamped)


def _variants(write: Write) -> dict[str, ua.Variant]:
    return {field: variant(getattr(write.status, field)) for field in write.fields}
