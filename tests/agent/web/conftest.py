"""A served page: over a bare station that the test feeds, or over a whole one. And a real Chromium."""

import queue
import socket
import threading
from contextlib import ExitStack, closing, suppress

import numpy as np
import pytest
import yaml
from playwright.sync_api import expect, sync_playwright
from werkzeug import Response
from werkzeug.serving import make_server

from depthgate.agent.config import read_station_file
from depthgate.agent.inspection.port import TriggerRequest
from depthgate.agent.record import query
from depthgate.agent.web.app import make_app
from depthgate.agent.web.server import WebServer
from depthgate.agent.web.setup.guide import Guide
from depthgate.agent.web.users import set_password
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.maps import AnomalyMap
from depthgate.models.verdict import CheckScore, Defect, Finding, Reason

from line_rig import free_port, until
from station_rig import BareStation, ThreadedStation

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PATIENCE_MS = 120_000  # a new recipe needs an engine, and the machine may be busy


class Site:
    """A station file, and what the test starts from it."""

    password = "correct horse"
    until = staticmethod(until)

    def __init__(self, folder, stack):
        self.folder, self.stack, self.port = folder, stack, free_port()
        self.url = f"http://127.0.0.1:{self.port}/"

    def configure(self, web=(), **keys):
        plain = {"station": "line1", "recipe": "cookie.recipe", "camera": {"source": "simulated"}, "mqtt": None}
        plain |= {"trigger": {"mode": "every", "deadline_ms": 60_000}, "web": {"port": self.port, **dict(web)}}
        plain |= {"record": {"min_free_mb": 0, "pass_every": 1}}
        (self.folder / "station.yaml").write_text(yaml.safe_dump(plain | keys))
        self.config = read_station_file(self.folder / "station.yaml")
        return self.config

    def bare(self, **keys):
        """A ready station with its record, and no camera or model."""
        self._use(self.stack.enter_context(closing(BareStation(self.configure(**keys), record=True))))
        self.until(self._record_is_readable)
        return self

    def _record_is_readable(self):
        with suppress(InputError):
            query.by_id(self.config.state_dir / "record", 1)
            return True

    def client(self):
        return make_app(self.state, self.commands, Guide(self.state, self.commands)).test_client()

    def serve(self):
        self.server = self.stack.enter_context(closing(WebServer(self.state, self.commands)))
        self.until(self._listens)
        return self

    def whole(self, recipe, camera, **keys):
        """`camera` is a Feed, or a section of the station file."""
        if isinstance(camera, dict):
            keys["camera"], camera = camera, None
        station = ThreadedStation(self.configure(recipe=recipe and str(recipe), runtime="cpu", **keys), camera=camera)
        self.stack.callback(station.end)
        self.until(lambda: station.started.is_set() and self._listens(), 120)
        self._use(station)
        return self

    def triggered(self, recipe, camera, **keys):
        """A whole station that judges a part only when the test triggers it."""
        trigger = {"mode": "plc", "source": "modbus", "deadline_ms": 60_000}
        modbus = {"host": "127.0.0.1", "port": free_port(), "clients": ["127.0.0.1"]}
        return self.whole(recipe, camera, trigger=trigger, modbus=modbus, **keys)

    def neighbour(self, markup):
        """The address of another page on this machine."""
        server = make_server("127.0.0.1", 0, Response(markup, mimetype="text/html"), threaded=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        self.stack.callback(server.shutdown)
        return f"http://127.0.0.1:{server.port}/"

    def add_user(self, name="ana", role=None):
        set_password(self.config.state_dir, name, self.password, role)
        return name, self.password

    def trigger(self):
        """The result for the part in view."""
        events = queue.Queue()
        self.state.events.listen("test", events.put)
        self.state.handshake.trigger(TriggerRequest())
        return events.get(timeout=60).result

    def part(self, score, part_id=None, reason=None, traits=()):
        """A made-up part, turned a quarter in the frame. Over a score of 1 it has a defect near its own top left."""
        values = np.zeros((20, 20), np.float32)
        values[4:6, 4:6] = score
        found = AnomalyMap(values, np.array([[0, -2.0, 60], [2, 0, 10]]))
        defect = Defect(*found.to_frame @ (4.5, 4.5, 1), 16, None, None, 2.5, score, "colour", traits=traits)
        defects = (defect,) if score > 1 else ()
        reason = reason or (Reason.ANOMALY if defects else Reason.OK)
        finding = Finding(reason, checks=(CheckScore("m", score, 1.0),), defects=defects, map=found)
        ticket = self.state.handshake.open_ticket(Frame(np.full((60, 80, 3), 120, np.uint8)))
        ticket.part_id = part_id
        self.state.handshake.answer(ticket, finding)

    def _use(self, station):
        self.state, self.requests, self.commands = station.state, station.requests, station.commands

    def _listens(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True


@pytest.fixture
def site(tmp_path):
    with ExitStack() as stack:
        yield Site(tmp_path, stack)


@pytest.fixture(scope="module")
def browser(program):
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        # The test's own names lead to this machine, and no other name leads anywhere.
        names = "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=program("chromium"), args=[*QUIET, names])


@pytest.fixture
def page(browser, site):
    """At a touch panel's size. A script error, or anything that the page's policy blocks, fails the test."""
    with browser.new_context(viewport={"width": 1024, "height": 600}, has_touch=True) as context:
        page, errors = context.new_page(), []
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        yield page
    assert errors == []


@pytest.fixture
def log_in(page, site):
    """Fills in the dialog, once it is open."""

    def fill(password=site.password, name="ana"):
        page.locator("#login").get_by_label("Name").fill(name)
        page.locator("#login").get_by_label("Password").fill(password)
        page.locator("#login").get_by_role("button", name="Log in").click()

    return fill


@pytest.fixture
def tap(page):
    """tap("Apply"), or tap("Apply", "#confirm"): the visible button of that name."""
    return lambda name, within="body": page.locator(within).get_by_role("button", name=name, exact=True).tap()


@pytest.fixture
def drag(page):
    """drag(selector, start, end): a finger, between two shares of that element's width and height."""

    def move_finger(selector, start, end):
        expect(page.locator(selector)).to_be_visible()
        box, session = page.locator(selector).bounding_box(), page.context.new_cdp_session(page)
        points = [[{"x": box["x"] + x * box["width"], "y": box["y"] + y * box["height"]}] for x, y in (start, end)]
        for kind, touches in ("touchStart", points[0]), ("touchMove", points[1]), ("touchEnd", []):
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches})

    return move_finger
