"""The links' counterparts. Each starts once, since some take seconds."""

import os
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import pytest

from controllers import COMMAND, NODE_PATH, SNAP7_NATIVE, LogixPlc, SiemensPlc
from line_rig import free_port


@pytest.fixture(scope="module")
def counterpart(need, program, tmp_path_factory):
    """counterpart(SiemensPlc): a running one, with its command block cleared."""
    running = {}

    def require(kind):
        if kind is SiemensPlc:
            need(Path(SNAP7_NATIVE).is_dir(), f"pip install --no-deps --target {SNAP7_NATIVE} python-snap7==2.0.2")
        elif kind is LogixPlc:
            need(find_spec("cpppo"), "cpppo")
        else:
            program("node")
            folders = NODE_PATH.split(os.pathsep)
            found = any(Path(folder, "node-opcua").is_dir() for folder in folders)
            need(found, f"npm install --prefix {Path(folders[0]).parent} node-opcua")

    def get(kind):
        if kind not in running:
            require(kind)
            running[kind] = kind(tmp_path_factory.mktemp("counterpart"), free_port()).start()
            cleanup.callback(running[kind].stop)
        running[kind].set(**COMMAND)
        running[kind].history.clear()
        return running[kind]

    with ExitStack() as cleanup:
        yield get
