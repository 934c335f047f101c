"""A watch's figures on marked clips, scored as a station would score them."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.inspector import Inspector
from depthgate.models.methods.stead.check import Settings, score_of
from depthgate.models.methods.stead.stream import Latch, StreamScorer
from depthgate.models.runtimes import Engine

from ...metrics import image_auroc
from .clips import Clip, read_clips
from .sampled_clip import SampledClip

IN_TIME_S = 2.0  # an alarm this soon after an event's last frame still belongs to that event


@dataclass(frozen=True, eq=False)
class Trace:
    """One clip, frame by frame. A frame has the newest score that there was when it came."""

    scores: Array
    alarm: Array  # bool
    marks: Array  # the number of each frame's event, or 0
    fps: float
    marked_whole: bool = False

    @classmethod
    def of(
        cls, scored: Iterable[tuple[int, float]], latch: Latch, marks: Array, fps: float, marked_whole: bool
    ) -> "Trace":
        """`scored` has frames' numbers with their scores. The frames before the first of those take its score."""
        numbers, scores = map(np.array, zip(*scored, strict=True))
        alarm = np.array([latch.after(score, number / fps) for number, score in zip(numbers, scores, strict=True)])
        newest = np.searchsorted(numbers, np.arange(len(marks)), "right") - 1  # -1 before the first score
        return cls(scores[newest.clip(0)], alarm[newest] & (newest >= 0), marks, fps, marked_whole)

    @property
    def normal_s(self) -> float:
        return float(np.sum(self.marks == 0)) / self.fps

    def delays_s(self) -> list[float]:
        """From each event's first frame to an alarm; infinite if none stood by IN_TIME_S after its last."""
        delays = []
        for event in np.unique(self.marks[self.marks > 0]):
            frames = np.flatnonzero(self.marks == event)
            alarmed = np.flatnonzero(self.alarm[frames[0] : frames[-1] + 1 + self._in_time_frames])
            delays.append(float(alarmed[0] / self.fps) if len(alarmed) else np.inf)
        return delays

    def false_alarms(self) -> int:
        """Those that were raised with no event in the IN_TIME_S before."""
        raised_at = np.flatnonzero(np.diff(self.alarm.astype(int), prepend=0) > 0)
        marks_before = (self.marks[max(frame - self._in_time_frames, 0) : frame + 1] for frame in raised_at)
        return sum(not marks.any() for marks in marks_before)

    @property
    def _in_time_frames(self) -> int:
        return round(IN_TIME_S * self.fps)


@dataclass(frozen=True)
class WatchEvaluation:
    frame_auroc: float | None
    clip_auroc: float | None  # by each clip's highest score, which is how the paper ranks
    clips: int
    clips_marked_whole: int  # all their frames count as anomalous
    frames: int
    threshold: float
    events: int
    events_flagged: int
    events_flagged_in_2_s: int  # of those with marked frames
    median_delay_s: float | None
    false_alarms: int
    normal_s: float
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, traces: Sequence[Trace], threshold: float, notes: Sequence[str] = ()) -> "WatchEvaluation":
        scores = np.concatenate([trace.scores for trace in traces])
        marks = np.concatenate([trace.marks for trace in traces])
        normal_peaks = [trace.scores.max() for trace in traces if not trace.marks.any()]
        anomalous_peaks = [trace.scores.max() for trace in traces if trace.marks.any()]
        delays_s = [delay_s for trace in traces for delay_s in trace.delays_s()]
        # A clip that is marked as a whole does not say when its event began.
        timed = (trace for trace in traces if not trace.marked_whole)
        timed_delays_s = [delay_s for trace in timed for delay_s in trace.delays_s() if delay_s < np.inf]
        return cls(
            frame_auroc=image_auroc(scores[marks == 0].tolist(), scores[marks > 0].tolist()),
            clip_auroc=image_auroc(normal_peaks, anomalous_peaks),
            clips=len(traces),
            clips_marked_whole=sum(trace.marked_whole for trace in traces),
            frames=len(scores),
            threshold=threshold,
            events=len(delays_s),
            events_flagged=sum(delay_s < np.inf for delay_s in delays_s),
            events_flagged_in_2_s=sum(delay_s <= IN_TIME_S for delay_s in timed_delays_s),
            median_delay_s=round(float(np.median(timed_delays_s)), 2) if timed_delays_s else None,
            false_alarms=sum(trace.false_alarms() for trace in traces),
            normal_s=round(sum(trace.normal_s for trace in traces), 1),
            notes=tuple(notes),
        )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def in_words(self) -> list[str]:
        lines = [f"Clips: {self.clips}, with {self.frames} frames."]
        aurocs = (("Frame AUROC", self.frame_auroc), ("AUROC of whole clips", self.clip_auroc))
        lines += [f"{name}: {value:.3f}." for name, value in aurocs if value is not None]
        if self.clips_marked_whole:
            lines.append(f"Marked only as a whole, so that all their frames count: {self.clips_marked_whole}.")
        return [*lines, *self.alarms_in_words(), *self.notes]

    def alarms_in_words(self) -> list[str]:
        flagged = f"Events flagged at the threshold of {self.threshold:.2f}: {self.events_flagged} of {self.events}"
        timed = f", and {self.events_flagged_in_2_s} within 2 s" if self.median_delay_s is not None else ""
        running = f" in {self.normal_s:.0f} s of normal running" if self.frames > self.clips else ""
        return [f"{flagged}{timed}.", f"False alarms: {self.false_alarms}{running}."]


def evaluate_watch(inspector: Inspector, root: Path) -> WatchEvaluation:
    if not inspector.recipe.watches:
        raise InputError(f"{inspector.recipe.path}: holds no watch; add one with --method stead")
    spec, engine = inspector.recipe.watches[0], inspector.watch_engines[0]
    settings = Settings.of(spec.settings)
    clips, notes = read_clips(root, "test", settings.features == "files")
    if settings.features == "files":
        shape = spec.golden_inputs[0].shape[1:]
        traces = [_of_file(clip, shape, engine, Latch(settings, spec.threshold)) for clip in clips]
    else:
        traces = [_of_frames(clip, settings, engine, Latch(settings, spec.threshold)) for clip in clips]
    if not all(np.isfinite(trace.scores).all() for trace in traces):
        raise InputError(f"{inspector.recipe.path}: the watch gave no finite score for some of {root}")
    return WatchEvaluation.of(traces, spec.threshold, notes)


def _of_frames(clip: Clip, settings: Settings, engine: Engine, latch: Latch) -> Trace:
    sampled = SampledClip(clip, settings)
    scorer = StreamScorer(settings, engine)
    scores = [(number, scorer.score(picture, number / sampled.fps)) for number, picture in sampled]
    scored = [(number, score) for number, score in scores if score is not None]
    return Trace.of(scored, latch, clip.marks(sampled.frames), sampled.fps, clip.marked_whole)


def _of_file(clip: Clip, shape: tuple[int, ...], engine: Engine, latch: Latch) -> Trace:
    """A file is one window, and counts as one frame."""
    [log_odds] = engine.run((clip.features(shape)[None],))
    return Trace.of([(0, float(score_of(log_odds[0])))], latch, clip.marks(1), 1, clip.marked_whole)
