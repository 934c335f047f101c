from datetime import datetime, timedelta, timezone

import numpy as np
import pytest
import yaml

from depthgate.agent.config import read_station_file
from depthgate.models.camera.lens import Lens
from depthgate.models.frame import Frame
from depthgate.models.result import Result
from depthgate.models.verdict import CheckScore, Finding, Reason

from line_rig import until
from station_rig import BareStation


class Recording(BareStation):
    """A real handshake and recorder, fed with findings in place of a camera's."""

    until = staticmethod(until)

    def __init__(self, folder, count_parts=lambda frame: 1, **record):
        self.file, self.folder = folder / "station.yaml", folder / "state" / "record"
        keys = {"station": "s", "recipe": "cookie.recipe", "camera": {"source": "simulated"}}
        keys |= {"trigger": {"mode": "every", "deadline_ms": 60_000}, "record": {"min_free_mb": 0} | record}
        self.file.write_text(yaml.safe_dump(keys))
        super().__init__(read_station_file(self.file), record=True, count_parts=count_parts)

    def answer(self, finding=Reason.OK, frame=None):
        finding = Finding(finding) if isinstance(finding, Reason) else finding
        return self.state.handshake.open_ticket(frame, finding).result

    def alarm(self):
        return self.state.status().alarms.get("disk", "")


@pytest.fixture
def recording(tmp_path):
    """recording(**record settings): each call is a restart on the same state folder."""
    opened = []

    def start(folder=tmp_path, **settings):
        opened.append(Recording(folder, **settings))
        return opened[-1]

    yield start
    for station in opened:
        station.close()


@pytest.fixture
def noise():
    """noise(): a frame that does not compress, of about 96 kB."""
    random = np.random.default_rng(0)

    def make(width=160, fx=100.0, depth=True):
        colour = random.integers(0, 256, (120, width, 3), np.uint8)
        depths = random.integers(0, 65536, (120, width), np.uint16) if depth else None
        return Frame(colour, depths, Lens(width, 120, fx, fx, width / 2, 60), 0.1)

    return make


@pytest.fixture
def result():
    """result(id): captured that many seconds after the start of March 2026, UTC."""

    def make(number, reason=Reason.OK, **fields):
        at = datetime(2026, 3, 1, tzinfo=timezone.utc) + timedelta(seconds=number)
        finding = Finding(reason, x_mm=-3.5, checks=(CheckScore("crossmodal", 0.5, 1.0),))
        fields = {"station": "s", "frame": "1", "recipe": "cookie", "recipe_sha": "ab", "age_ms": 5} | fields
        return Result(finding=finding, id=number, captured_at=at, valid_until=at, **fields)

    return make
