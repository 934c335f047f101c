import os
import socket
import threading
from contextlib import suppress

import pytest

from depthgate.agent.service.systemd import Systemd


@pytest.fixture(params=["path", "abstract"])
def manager(request, tmp_path_factory):
    """A socket in systemd's place, and the environment that names it."""
    name = str(tmp_path_factory.mktemp("sd") / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(name if request.param == "path" else f"\0{name}")
        listener.settimeout(10)
        yield listener, {"NOTIFY_SOCKET": name if request.param == "path" else f"@{name}"}


def told(listener):
    listener.setblocking(False)
    messages = []
    with suppress(BlockingIOError):
        while True:
            messages.append(listener.recv(4096).decode())
    return messages


def test_a_long_start_keeps_putting_off_the_time_out_until_it_ends(manager):
    listener, environ = manager
    systemd = Systemd(environ)
    with systemd.starting(every_s=0.01):
        assert [listener.recv(100) for _ in range(3)] == [b"EXTEND_TIMEOUT_USEC=60000000"] * 3
    assert "systemd" not in [thread.name for thread in threading.enumerate()]
    told(listener)
    systemd.ready()
    assert told(listener) == ["READY=1"]


def test_a_reload_that_fails_still_ends_ready(manager):
    listener, environ = manager
    with pytest.raises(KeyError), Systemd(environ).reloading():
        raise KeyError
    first, *_, last = told(listener)
    assert first.startswith("RELOADING=1\nMONOTONIC_USEC=")
    assert last == "READY=1"


@pytest.mark.parametrize(
    ("watchdog", "feeds"),
    [
        ({}, 0),
        ({"WATCHDOG_USEC": "100000000", "WATCHDOG_PID": str(os.getpid())}, 1),
        ({"WATCHDOG_USEC": "100000000", "WATCHDOG_PID": str(os.getpid() + 1)}, 0),
    ],
)
def test_the_watchdog_is_fed_sparingly_and_only_when_it_is_ours(manager, watchdog, feeds):
    listener, environ = manager
    systemd = Systemd(environ | watchdog)
    for _ in range(100):
        systemd.feed_watchdog()
    assert told(listener) == ["WATCHDOG=1"] * feeds


def test_a_status_stays_one_field(manager):
    listener, environ = manager
    Systemd(environ).status("recipe a\nREADY=1")
    assert told(listener) == ["STATUS=recipe a READY=1"]


def test_a_manager_that_does_not_read_never_blocks_the_loop(manager):
    listener, environ = manager
    systemd = Systemd(environ)
    for _ in range(2000):
        systemd.stopping()
    assert 0 < len(told(listener)) < 2000
