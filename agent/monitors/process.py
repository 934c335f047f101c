"""The recipe's watch, on a thread of its own at low priority. No verdict waits for it."""

import logging
import math
import os
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial

from depthgate.models.errors import first_line
from depthgate.models.frame import Frame
from depthgate.models.inspector import Inspector
from depthgate.models.methods.stead.check import Settings
from depthgate.models.methods.stead.stream import FrameSampler, StreamScorer

from ..inspection.alarms import Alarm
from ..inspection.events import GIVE_WAY_S
from ..inspection.state import Line
from ..inspection.threads import alongside
from ..inspection.worker import Inspects
from ..record.process import ProcessRecord
from .incidents import Incidents

log = logging.getLogger(__name__)

FRAMES_WAITING = 8  # about a second of the line
LOOK_EVERY_S = 0.1
MAX_UNSCORED = 5  # hops in a row
LONGEST_CLOSE_S = 10.0


class Shift:
    """The time for which one recipe watches."""

    def __init__(self, line: Line, record: ProcessRecord, inspector: Inspector) -> None:
        self.settings = Settings.of(inspector.recipe.watches[0].settings)
        self.pace = FrameSampler(self.settings)  # used on the loop's thread; all else on the watch's
        self.incidents = Incidents(line, record, inspector.recipe, self.settings)
        self.trouble: str | None = None  # why the line is not being watched
        self._slide, self._unscored = StreamScorer(self.settings, inspector.watch_engines[0]), 0

    def see(self, frame: Frame, at_s: float) -> None:
        if why := self.settings.mismatch(frame):
            self.trouble = why
            return
        seen = self.settings.seen(frame)
        score = self._slide.score(self.settings.picture_of(seen), at_s)
        self.incidents.show(seen)
        self._unscored = self._unscored + 1 if score is None else 0
        if score is None:
            if self._unscored > MAX_UNSCORED * self.settings.hop:
                self.trouble = f"it needs {1 / self.settings.step_s:.3g} frames a second, and gets too few"
        elif math.isfinite(score):
            self.trouble = None
            self.incidents.score(score, at_s, frame.name)
        else:
            self.trouble = "the model gave no finite score"


class Watch:
    def __init__(self, line: Line, record: ProcessRecord) -> None:
        self._line, self._record = line, record
        self._shift: Shift | None = None
        self._waiting: deque[tuple[Shift, Frame, float]] = deque()
        self._changed = threading.Condition()

    def serve(self, inspector: Inspects) -> None:
        """Go on with this inspector's watch, or with none. An alarm of the old one ends."""
        if isinstance(inspector, Inspector) and inspector.recipe.watches:
            self._shift = Shift(self._line, self._record, inspector)
            self._line.events.count_drop("watch", 0)
        else:
            self._shift = None

    def offer(self, frame: Frame, count: int) -> None:
        """On the loop's thread. A replay or a simulation counts as running at the clips' rate, however it is played."""
        if (shift := self._shift) is None:
            return
        at_s = frame.exposed_s if self._line.config.camera.live else count / shift.settings.fps
        if shift.pace.takes(at_s):
            with self._changed:
                if len(self._waiting) >= FRAMES_WAITING:  # all of them, as it takes frames in a row to show motion
                    self._line.events.count_drop("watch", len(self._waiting))
                    self._waiting.clear()
                self._waiting.append((shift, frame, at_s))
                self._changed.notify_all()

    def has_room(self, timeout_s: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: len(self._waiting) < FRAMES_WAITING, timeout_s)

    def run(self, done: threading.Event) -> None:
        with suppress(OSError):
            os.nice(5)  # on Linux, of this thread alone
        shift = None
        while self._waiting or not done.is_set():
            job = self._next()
            if shift is not (now := job[0] if job else self._shift):
                self._end(shift)
                shift = now
            if job:
                self._see(*job)
        self._end(shift)

    def _next(self) -> tuple[Shift, Frame, float] | None:
        with self._changed:
            waits = not self._waiting
            job = self._waiting.popleft() if self._changed.wait_for(lambda: self._waiting, LOOK_EVERY_S) else None
            self._changed.notify_all()
        time.sleep(GIVE_WAY_S * waits)  # the loop is finding this same frame's parts
        return job

    def _see(self, shift: Shift, frame: Frame, at_s: float) -> None:
        try:
            shift.see(frame, at_s)
        except Exception as error:  # one odd frame must not end the watch
            if not shift.trouble:
                log.exception("the watch failed")
            shift.trouble = first_line(error)
        if shift.trouble:
            self._line.alarms.set(Alarm.WATCH, f"the line is not being watched: {shift.trouble}")
        else:
            self._line.alarms.clear(Alarm.WATCH)

    def _end(self, shift: Shift | None) -> None:
        if shift:
            shift.incidents.end()
            self._line.alarms.clear(Alarm.WATCH)


@contextmanager
def watching(line: Line) -> Iterator[Watch]:
    """On leaving, the frames that wait are seen, an alarm that stands is ended, and its clip is written."""
    on_drop = partial(line.events.count_drop, "clips")
    with closing(ProcessRecord(line.config.state_dir, line.config.record, on_drop)) as record:
        watch = Watch(line, record)
        line.newest.on_frame = watch.offer
        with alongside("watch", watch.run, LONGEST_CLOSE_S):
            yield watch
