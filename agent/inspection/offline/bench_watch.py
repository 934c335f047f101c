"""Times a watch, from a decoded frame to its score."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.inspector import Inspector, Laps
from depthgate.models.methods.stead.check import Settings
from depthgate.models.methods.stead.stream import StreamScorer
from depthgate.models.runtimes.engine import Arrays, Graph

from ...cameras import frames_of
from .bench import WARM_UP_FRAMES, Run, Timing, summarise


@dataclass(frozen=True)
class WatchTiming(Timing):
    busy_share: float  # of one core's time, at the rate of the clips that it learned from


def bench_watch(inspector: Inspector, path: Path, count: int) -> WatchTiming:
    """Time `count` scores, going through a video, a recording or a frames folder as often as it takes."""
    settings = Settings.of(inspector.recipe.watches[0].settings)
    runs = list(islice(_scored_runs(inspector, settings, path), WARM_UP_FRAMES, WARM_UP_FRAMES + count))
    mean_s = sum(run.total_ms for run in runs) / len(runs) / 1000
    score_period_s = settings.step_s * settings.hop
    return WatchTiming(**vars(summarise(inspector.runtime, runs)), busy_share=round(mean_s / score_period_s, 3))


def _scored_runs(inspector: Inspector, settings: Settings, path: Path) -> Iterator[Run]:
    def timed(graph: Graph, inputs: Arrays, explain: bool) -> Arrays:
        laps.end("prepare")
        outputs = graph(inputs, explain)
        laps.end("graph")
        return outputs

    engine = inspector.watch_engines[0]
    timed_graphs: dict[int, Graph] = {batch: partial(timed, graph) for batch, graph in engine.graphs.items()}
    scorer = StreamScorer(settings, replace(engine, graphs=timed_graphs))
    for step, frame in enumerate(islice(_looped_frames(path), 0, None, settings.stride)):
        if why := settings.mismatch(frame):
            raise InputError(f"{frame.origin}: {why}")
        laps = Laps()
        if scorer.score(settings.picture_of(settings.seen(frame)), step * settings.step_s) is not None:
            laps.end("finish")
            yield Run(sum(laps.values()), laps, parts=0)


def _looped_frames(path: Path) -> Iterator[Frame]:
    while True:
        frame = None
        for frame in frames_of(path):
            yield frame
        if frame is None:
            raise InputError(f"{path}: holds no frames")
