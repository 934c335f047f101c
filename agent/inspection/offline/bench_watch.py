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
from .bench import WARM_UP_FRAMES, Spread, Timing, peak_rss_mb


@dataclass(frozen=True)
class WatchTiming(Timing):
    busy_share: float  # of one core's time, at the rate of the clips that it learned from


def bench_watch(inspector: Inspector, path: Path, count: int) -> WatchTiming:
    """Time `count` scores, going through a video, a recording or a frames folder as often as it takes."""
    settings = Settings.of(inspector.recipe.watches[0].settings)
    laps = list(islice(_laps(inspector, settings, path), WARM_UP_FRAMES, WARM_UP_FRAMES + count))
    whole_ms = [sum(lap.values()) for lap in laps]
    return WatchTiming(
        runtime=inspector.runtime,
        frames=len(laps),
        parts=0,
        **vars(Spread.of(whole_ms)),
        stages={name: Spread.of(lap[name] for lap in laps) for name in laps[0]},
        outside_graph=Spread.of(ms - lap["graph"] for ms, lap in zip(whole_ms, laps, strict=True)),
        peak_rss_mb=peak_rss_mb(),
        busy_share=round(sum(whole_ms) / len(laps) / 1000 / (settings.step_s * settings.hop), 3),
    )


def _laps(inspector: Inspector, settings: Settings, path: Path) -> Iterator[Laps]:
    def timed(graph: Graph, inputs: Arrays) -> Arrays:
        laps.end("prepare")
        outputs = graph(inputs)
        laps.end("graph")
        return outputs

    engine = inspector.watch_engines[0]
    slide = StreamScorer(
        settings, replace(engine, graphs={n: partial(timed, graph) for n, graph in engine.graphs.items()})
    )
    for step, frame in enumerate(islice(_again_and_again(path), 0, None, settings.stride)):
        if why := settings.mismatch(frame):
            raise InputError(f"{frame.origin}: {why}")
        laps = Laps()
        if slide.score(settings.picture_of(settings.seen(frame)), step * settings.step_s) is not None:
            laps.end("finish")
            yield laps


def _again_and_again(path: Path) -> Iterator[Frame]:
    while True:
        frame = None
        for frame in frames_of(path):
            yield frame
        if frame is None:
            raise InputError(f"{path}: holds no frames")
