"""Runs the recipe's watch, which scores how the line moves, on a thread of its own at low priority."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import NamedTuple

from depthgate.models.errors import first_line
from depthgate.models.frame import Frame
from depthgate.models.methods.stead.check import Settings
from depthgate.models.methods.stead.stream import FrameSampler, StreamScorer

from ..inspection.alarms import Alarm
from ..inspection.pipeline import Pipeline
from ..inspection.recent_frames import NumberedFrame
from ..inspection.state import StationState
from ..inspection.threads import YIELD_S, lower_thread_priority, running
from ..record.process import ProcessRecord
from .incidents import Incidents

log = logging.getLogger(__name__)

MAX_WAITING = 8  # frames; about a second of the line
POLL_S = 0.1
MAX_MISSED_SCORES = 5  # in a row, before the watch is said to get too few frames
MAX_CLOSE_S = 10.0


class _Session:
    """The watch of one pipeline."""

    def __init__(self, state: StationState, record: ProcessRecord, pipeline: Pipeline) -> None:
        self.settings = Settings.of(pipeline.recipe.watches[0].settings)
        self.sampler = FrameSampler(self.settings)  # used on the loop's thread; all else on the monitor's
        self.incidents = Incidents(state, record, pipeline.recipe, self.settings)
        self.trouble: str | None = None  # why the line is not being watched
        self._scorer = StreamScorer(self.settings, pipeline.inspector.watch_engines[0])
        self._frames_without_score = 0

    def add_frame(self, frame: Frame, at_s: float) -> None:
        if why := self.settings.mismatch(frame):
            self.trouble = why
            return
        picture = self.settings.seen(frame)
        score = self._scorer.score(self.settings.picture_of(picture), at_s)
        self.incidents.add_picture(picture)
        if score is None:
            self._frames_without_score += 1
            if self._frames_without_score > MAX_MISSED_SCORES * self.settings.hop:
                self.trouble = f"it needs {1 / self.settings.step_s:.3g} frames a second, and gets too few"
            return
        self._frames_without_score = 0
        if math.isfinite(score):
            self.trouble = None
            self.incidents.add_score(score, at_s, frame.name)
        else:
            self.trouble = "the model gave no finite score"


class _Job(NamedTuple):
    session: _Session
    frame: Frame
    at_s: float


class ProcessMonitor:
    def __init__(self, state: StationState, record: ProcessRecord) -> None:
        self._state = state
        self._record = record
        self._session: _Session | None = None
        self._waiting: deque[_Job] = deque()
        self._changed = threading.Condition()

    def restart(self, pipeline: Pipeline) -> None:
        """Go on with this pipeline's watch, or with none. An alarm of the old one ends."""
        if pipeline.recipe.watches:
            self._session = _Session(self._state, self._record, pipeline)
            self._state.events.count_drop("watch", 0)
        else:
            self._session = None

    def offer(self, numbered: NumberedFrame) -> None:
        """On the loop's thread. A replay or a simulation counts as running at the rate that the watch learned."""
        session = self._session
        if session is None:
            return
        at_s = numbered.frame.exposed_s if self._state.config.camera.live else numbered.number / session.settings.fps
        if not session.sampler.takes(at_s):
            return
        with self._changed:
            if len(self._waiting) >= MAX_WAITING:  # drop them all, as it takes frames in a row to show motion
                self._state.events.count_drop("watch", len(self._waiting))
                self._waiting.clear()
            self._waiting.append(_Job(session, numbered.frame, at_s))
            self._changed.notify_all()

    def wait_for_room(self, timeout_s: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: len(self._waiting) < MAX_WAITING, timeout_s)

    def run(self, done: threading.Event) -> None:
        lower_thread_priority()
        session = None
        while self._waiting or not done.is_set():
            job = self._next_job()
            current = job.session if job else self._session
            if current is not session:
                self._end(session)
                session = current
            if job:
                self._score(job)
        self._end(session)

    def _next_job(self) -> _Job | None:
        with self._changed:
            had_to_wait = not self._waiting
            if not self._changed.wait_for(lambda: self._waiting, POLL_S):
                return None
            job = self._waiting.popleft()
            self._changed.notify_all()
        if had_to_wait:
            time.sleep(YIELD_S)  # the loop is finding this same frame's parts
        return job

    def _score(self, job: _Job) -> None:
        session = job.session
        try:
            session.add_frame(job.frame, job.at_s)
        except Exception as error:  # one odd frame must not end the monitor
            if not session.trouble:
                log.exception("the watch failed")
            session.trouble = first_line(error)
        self._state.alarms.update(Alarm.WATCH, session.trouble and f"the line is not being watched: {session.trouble}")

    def _end(self, session: _Session | None) -> None:
        if session:
            session.incidents.end()
            self._state.alarms.clear(Alarm.WATCH)


@contextmanager
def process_monitor(state: StationState) -> Iterator[ProcessMonitor]:
    """On leaving the block, the frames that wait are scored, an active alarm is ended, and its clip is written."""
    on_drop = partial(state.events.count_drop, "clips")
    with closing(ProcessRecord(state.config.state_dir, state.config.record, on_drop)) as record:
        monitor = ProcessMonitor(state, record)
        state.frames.listener = monitor.offer
        with running("watch", monitor.run, MAX_CLOSE_S):
            yield monitor
