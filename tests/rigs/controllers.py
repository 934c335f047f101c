"""Counterparts of the links, each another maker's code in a process of its own, and each standing for a PLC.

Run as a program, this file is the S7 or the Logix controller. Each counterpart takes the command block as a line on
stdin, and prints the status block whenever the station has changed it.
"""

import ctypes
import json
import os
import struct
import subprocess
import sys
import threading
import time
from contextlib import suppress

from line_rig import until

# Written out as the manual gives them, since PLC programs hold these names and offsets.
COMMAND = {"Trigger": False, "SetLabel": False, "PartId": 0, "PlcMs": 0, "AckId": 0, "WantedRecipe": 0, "Label": ""}
FLAGS = ["Ready", "Busy", "ResultValid", "TriggerSeen", "Alarm", "Simulated", "Shadow"]
NUMBERS = (
    *("Heartbeat", "RecipeNumber", "PassCount", "RejectCount", "FaultCount", "ResultId", "ResultPartId"),
    *("ResultRecipe", "Verdict", "Reason", "Lane", "AgeMs", "ExposedMs", "XMm", "YMm", "ScorePercent"),
    *("MeasurementCount", "MeasurementsOk"),
)
REALS = ["XMm", "YMm", "ScorePercent", "Measurements"]
S7_STATUS, S7_COMMAND = struct.Struct(">Bx13i3f2i32f"), struct.Struct(">Bx4i x33p")
LOGIX_STATUS, LOGIX_COMMAND = struct.Struct("<I13i3f2i32f"), struct.Struct("<I4i i32s")

NODE_PATH = os.pathsep.join([f"{sys.prefix}/node/node_modules", os.environ.get("NODE_PATH", "")])
SNAP7_NATIVE = os.environ.get("SNAP7_NATIVE", f"{sys.prefix}/snap7-native")

NODE_PRELUDE = f"""
const ua = require("node-opcua");
const [command, flags, numbers, reals] = {json.dumps([COMMAND, FLAGS, NUMBERS, REALS])};
const statusNames = [...flags, ...numbers, "Measurements"];
const tell = value => process.stdout.write("=" + JSON.stringify(value) + "\\n");
const plain = value => ArrayBuffer.isView(value) ? Array.from(value) : value;
const typeOf = name => name == "Label" ? "String" : reals.includes(name) ? "Float"
    : flags.includes(name) || command[name] === false ? "Boolean" : "Int32";
const lines = require("readline").createInterface({{input: process.stdin}}).on("close", () => process.exit());
const port = Number(process.argv[1]);
"""
NODE_SERVER = """
(async () => {
    const pki = new ua.OPCUACertificateManager({rootFolder: "pki", automaticallyAcceptUnknownCertificate: true});
    const userManager = {isValidUser: (name, password) => name == "gate" && password == "s3cret"};
    const server = new ua.OPCUAServer({
        port, host: "127.0.0.1", hostname: "127.0.0.1", serverCertificateManager: pki, userManager});
    await server.initialize();
    const space = server.engine.addressSpace, status = {};
    const add = (block, name, value) => {
        const node = space.getOwnNamespace().addVariable({
            organizedBy: space.rootFolder.objects, browseName: name, nodeId: `s="Depthgate"."${block}"."${name}"`,
            dataType: typeOf(name), valueRank: Array.isArray(value) ? 1 : -1});
        const arrayType = Array.isArray(value) ? ua.VariantArrayType.Array : ua.VariantArrayType.Scalar;
        node.setValueFromSource({dataType: typeOf(name), arrayType, value});
        return node;
    };
    const commands = Object.fromEntries(Object.keys(command).map(name => [name, add("Command", name, command[name])]));
    let isDue = false;
    for (const name of statusNames) {
        status[name] = name == "Measurements" ? Array(32).fill(0) : flags.includes(name) ? false : 0;
        add("Status", name, status[name]).on("value_changed", written => {
            status[name] = plain(written.value.value);
            if (!isDue) setImmediate(() => { isDue = false; tell({status}); });
            isDue = true;
        });
    }
    lines.on("line", line => {
        for (const [name, value] of Object.entries(JSON.parse(line).command))
            commands[name].setValueFromSource({dataType: typeOf(name), value});
    });
    await server.start();
    tell({reply: require("path").resolve(server.certificateFile)});
})();
"""
NODE_CLIENT = """
const pki = new ua.OPCUACertificateManager({rootFolder: "pki", automaticallyAcceptUnknownCertificate: true});
const nodeId = name => `ns=2;s=${name}`;
const read = async (session, names) => {
    const values = await session.read(names.map(name => ({nodeId: nodeId(name)})));
    return Object.fromEntries(names.map((name, index) => [name, plain(values[index].value.value)]));
};
const write = async (session, values) => (await session.write(Object.entries(values).map(([name, value]) => (
    {nodeId: nodeId(name), attributeId: 13, value: {value: {dataType: typeOf(name), value}}})))).map(code => code.name);
const connect = async ({encrypt, login, port: otherPort}) => {
    const client = ua.OPCUAClient.create({
        clientCertificateManager: pki, endpointMustExist: false, connectionStrategy: {maxRetry: 0},
        securityMode: encrypt ? "SignAndEncrypt" : "None", securityPolicy: encrypt ? "Basic256Sha256" : "None"});
    await client.connect(`opc.tcp://127.0.0.1:${otherPort || port}`);
    const identity = login ? {type: ua.UserTokenType.UserName, userName: login[0], password: login[1]} : undefined;
    return [client, await client.createSession(identity)];
};
let plc;
const poll = async () => {
    for (let last, lastMs = 0; ; await new Promise(done => setTimeout(done, plc ? 1 : 100))) {
        try {
            plc = plc || (await connect({}))[1];
            const signs = JSON.stringify(await read(plc, ["ResultValid", "ResultId", "TriggerSeen"]));
            if (signs == last && Date.now() - lastMs < 100) continue;
            tell({status: await read(plc, statusNames)});
            [last, lastMs] = [signs, Date.now()];
        } catch { plc = undefined; }
    }
};
lines.on("line", async line => {
    const asked = JSON.parse(line);
    if (asked.command) return plc && write(plc, asked.command).catch(() => {});
    if (asked.poll) return poll();
    try {
        const [client, session] = await connect(asked);
        const browsed = await session.browse(nodeId("Depthgate"));
        const reply = {names: browsed.references.map(reference => reference.browseName.name)};
        reply.written = asked.write && await write(session, asked.write).catch(error => [error.message]);
        reply.values = await read(session, asked.read);
        await client.disconnect();
        tell({reply});
    } catch (error) { tell({reply: {error: error.message}}); }
});
tell({reply: "started"});
"""


class Counterpart:
    """`history` has each state of the status block, with the time.monotonic at which it was heard."""

    section = None  # of the station file

    def __init__(self, folder, port):
        self.folder, self.port, self.history = folder, port, []
        self._changed, self._replies, self._process = threading.Condition(), [], None

    @property
    def status(self):
        return self.history[-1][1] if self.history else {}

    def start(self):
        """With empty memory, as after a download."""
        self.command, self._replies = dict(COMMAND), []
        arguments, environment = self._program()
        environment = os.environ | {"HOME": str(self.folder), "XDG_CONFIG_HOME": str(self.folder)} | environment
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = subprocess.Popen([*arguments, str(self.port)], cwd=self.folder, env=environment, **pipes)
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()
        self.greeting = self._reply()
        return self

    def kill(self):
        self._process.kill()

    def stop(self):
        self.kill()
        self._listener.join()
        with suppress(BrokenPipeError), self._process:
            self._process.wait()
        self.history.append((time.monotonic(), {}))

    def set(self, **values):
        self.command |= values
        self._send(self._encode(self.command))

    def wait_for(self, timeout_s=30, **wanted):
        """The status, once it has these values."""
        with self._changed:
            if not self._changed.wait_for(lambda: wanted.items() <= self.status.items(), timeout_s):
                raise TimeoutError(f"waited in vain for {wanted}; the status is {self.status}")
            return self.status

    def _send(self, message):
        print(json.dumps(message), file=self._process.stdin, flush=True)

    def _encode(self, command):
        return {"command": command}

    def _decode(self, status):
        return status

    def _reply(self):
        with self._changed:
            if not self._changed.wait_for(lambda: self._replies, 120) or self._replies[0] is EOFError:
                raise RuntimeError(f"{type(self).__name__} does not answer")
            return self._replies.pop(0)

    def _listen(self):
        for line in self._process.stdout:
            if line.startswith("="):  # the libraries print too
                message = json.loads(line[1:])
                with self._changed:
                    if "status" in message:
                        self.history.append((time.monotonic(), self._decode(message["status"])))
                    else:
                        self._replies.append(message["reply"])
                    self._changed.notify_all()
        with self._changed:
            self._replies.append(EOFError)
            self._changed.notify_all()


class _BytesCounterpart(Counterpart):
    def _encode(self, command):
        bits = command["Trigger"] + 2 * command["SetLabel"]
        numbers = [command[name] for name in ("PartId", "PlcMs", "AckId", "WantedRecipe")]
        return self._pack(bits, numbers, command["Label"].encode()).hex()

    def _decode(self, status):
        bits, *numbers = self.status_format.unpack(bytes.fromhex(status))
        flags = {name: bool(bits >> bit & 1) for bit, name in enumerate(FLAGS)}
        return flags | dict(zip(NUMBERS, numbers, strict=False)) | {"Measurements": numbers[len(NUMBERS) :]}


class SiemensPlc(_BytesCounterpart):
    """Snap7's own server, in C++."""

    section, status_format = "s7", S7_STATUS

    @property
    def settings(self):
        return {"host": "127.0.0.1", "port": self.port, "db": 7}

    def _program(self):
        return [sys.executable, __file__, "s7"], {"PYTHONPATH": SNAP7_NATIVE}

    def _pack(self, bits, numbers, label):
        return S7_COMMAND.pack(bits, *numbers, label)


class LogixPlc(_BytesCounterpart):
    """cpppo's simulator."""

    section, status_format = "ethernet_ip", LOGIX_STATUS

    @property
    def settings(self):
        return {"host": "127.0.0.1", "port": self.port}

    def _program(self):
        return [sys.executable, __file__, "logix"], {}

    def _pack(self, bits, numbers, label):
        return LOGIX_COMMAND.pack(bits, *numbers, len(label), label)


class OpcUaPlc(Counterpart):
    """node-opcua as a PLC's own server. Its `greeting` is the path of its certificate."""

    section = "opcua_client"

    @property
    def settings(self):
        return {"host": "127.0.0.1", "port": self.port, "nodes": 'ns=1;s="Depthgate"."{block}"."{field}"'}

    def _program(self):
        return ["node", "-e", NODE_PRELUDE + NODE_SERVER], {"NODE_PATH": NODE_PATH}


class OpcUaClient(Counterpart):
    """node-opcua as a client of the station's server."""

    section = "opcua"

    @property
    def settings(self):
        return {"port": self.port}

    def visit(self, read=(), **options):
        """Connect, browse, `write` and `read`, as SCADA might. Options are `port`, `encrypt` and `login`."""
        self._send({"read": list(read) or ["Ready"], **options})
        return self._reply()

    def _program(self):
        return ["node", "-e", NODE_PRELUDE + NODE_CLIENT], {"NODE_PATH": NODE_PATH}


class OpcUaClientPlc(OpcUaClient):
    """The same as a PLC, which polls and reconnects."""

    def start(self):
        super().start()._send({"poll": True})
        return self


def _tell(**message):
    os.write(1, f"={json.dumps(message)}\n".encode())


def _serve_s7(port):
    from snap7.server import Server
    from snap7.type import SrvArea

    memory = (ctypes.c_uint8 * (S7_STATUS.size + S7_COMMAND.size))()
    server = Server(log=False)
    server.register_area(SrvArea.DB, 7, memory)
    server.start_to("127.0.0.1", port)
    library_lock = threading.Lock()

    def locked(action):
        with library_lock:
            server.lock_area(SrvArea.DB, 7)
            outcome = action()
            server.unlock_area(SrvArea.DB, 7)
            return outcome

    def scan():
        last = None
        while True:
            if (status := locked(lambda: bytes(memory)[: S7_STATUS.size])) != last:
                _tell(status=status.hex())
                last = status
            time.sleep(0.0005)

    threading.Thread(target=scan, daemon=True).start()
    _tell(reply="started")
    for line in sys.stdin:
        command = bytes.fromhex(json.loads(line))
        locked(lambda raw=command: ctypes.memmove(ctypes.byref(memory, S7_STATUS.size), raw, len(raw)))


def _serve_logix(port):
    from cpppo.server.enip.device import Attribute
    from cpppo.server.enip.main import main

    tags = {}

    class Tag(Attribute):
        def __init__(self, name, *arguments, **options):
            super().__init__(name, *arguments, **options)
            tags[name] = self

        def __setitem__(self, key, value):
            super().__setitem__(key, value)
            if self.name == "DepthgateStatus":
                _tell(status=struct.pack("<51i", *self[0:51]).hex())

    declared = ["DepthgateStatus=DINT[51]", "DepthgateCommand=DINT[14]", "Reals=REAL[51]"]
    options = {"argv": ["--address", f"127.0.0.1:{port}", "--no-udp", *declared], "attribute_class": Tag}
    threading.Thread(target=main, kwargs=options, daemon=True).start()
    until(lambda: len(tags) == len(declared), 120)
    _tell(reply="started")
    for line in sys.stdin:
        tags["DepthgateCommand"][0:14] = list(struct.unpack("<14i", bytes.fromhex(json.loads(line))))


if __name__ == "__main__":
    {"s7": _serve_s7, "logix": _serve_logix}[sys.argv[1]](int(sys.argv[2]))
    os._exit(0)
