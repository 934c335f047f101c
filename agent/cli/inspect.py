"""The inspect and bench commands."""

import json
import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .found import say_found

if TYPE_CHECKING:
    from depthgate.models.inspector import Inspector
    from depthgate.models.result import Result

    from ..inspection.offline.bench import Timing
    from ..inspection.offline.replay import CheckedFrames

app = typer.Typer()

VERDICT_COLOURS = {"pass": "green", "reject": "red", "fault": "yellow"}

RecipeFile = Annotated[Path, typer.Argument(metavar="RECIPE", help="A file that calibrate wrote.")]
Frames = Annotated[Path, typer.Argument(metavar="PATH", help="A frames folder, a recording or one image.")]
RuntimeName = Annotated[str, typer.Option(help="auto, tensorrt, tensorrt32, cuda, cpu or cpu32.")]
Label = Annotated[str | None, typer.Option(metavar="TEXT", help="What the parts are said to be, for a label check.")]


@app.command()
def inspect(
    recipe: RecipeFile,
    path: Frames,
    as_json: Annotated[bool, typer.Option("--json", help="One result a line.")] = False,
    maps: Annotated[Path | None, typer.Option(metavar="DIR", help="Write each frame's anomaly map here.")] = None,
    runtime: RuntimeName = "auto",
    label: Label = None,
) -> None:
    """Give a verdict for each part in each frame."""
    from ..inspection.offline.replay import results_of, write_maps

    inspector, frames = _open(recipe, path, runtime, label, as_json)
    if maps:
        maps.mkdir(parents=True, exist_ok=True)
    verdicts: Counter[str] = Counter()
    for frame, results in results_of(inspector, frames):
        if maps:
            write_maps(maps, frame, results, inspector.recipe)
        for result in results:
            typer.echo(result.to_json() if as_json else _line(result))
            verdicts[result.verdict.name] += 1
    if not as_json:
        typer.echo(
            f"{verdicts['PASS']} pass, {verdicts['REJECT']} reject, {verdicts['FAULT']} fault ({inspector.runtime})"
        )


@app.command()
def bench(
    recipe: RecipeFile,
    path: Frames,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object.")] = False,
    count: Annotated[int, typer.Option("--frames", min=1, max=1_000_000, help="How many frames to time.")] = 100,
    runtime: RuntimeName = "auto",
    label: Label = None,
) -> None:
    """Build the engine, check it against the golden scores, and time frame to verdict."""
    from depthgate.models.inspector import Inspector
    from depthgate.models.recipe import Recipe

    from ..inspection.offline.bench import bench as bench_parts

    if Recipe.without_weights(recipe).checks:
        inspector, frames = _open(recipe, path, runtime, label, as_json)
        timing = bench_parts(inspector, frames, count)
    else:
        from ..cameras.files import frames_found
        from ..inspection.offline.bench_watch import bench_watch

        say_found(frames_found(path), as_json)
        timing = bench_watch(Inspector.open(recipe, runtime), path, count)
    typer.echo(json.dumps(asdict(timing)) if as_json else _table(timing))


def _open(
    recipe_file: Path, path: Path, runtime: str, label: str | None, as_json: bool
) -> tuple["Inspector", "CheckedFrames"]:
    from rich.console import Console

    from depthgate.models.inspector import Inspector
    from depthgate.models.recipe import Recipe

    from ..cameras.files import frames_found
    from ..inspection.offline.replay import CheckedFrames

    recipe = Recipe.read(recipe_file)
    frames = CheckedFrames.at(path, recipe, label)
    say_found([*frames_found(path), *frames.unused_channels()], as_json)
    with Console(stderr=True, quiet=not sys.stderr.isatty()).status("Loading the engine; the first time, building it"):
        return Inspector(recipe, runtime), frames


def _line(result: "Result") -> str:
    from depthgate.models.measurement import amount

    finding = result.finding
    verdict = result.verdict.name.lower()
    fields = [typer.format_filename(result.frame), typer.style(f"{verdict:6}", fg=VERDICT_COLOURS[verdict])]
    if finding.worst:
        fields.append(f"score {finding.worst.score:.2f}, threshold {finding.worst.threshold:.2f}")
    if finding.x_mm is not None:
        fields.append(f"at {finding.x_mm:.0f}, {finding.y_mm:.0f} mm")
    for name, measured in finding.measurements.items():
        fields.append(f"{name} {'?' if measured.value is None else amount(measured.value, measured.unit)}")
    if not finding.passed:
        fields.append(f"{finding.reason.name.lower()}: {finding.detail}".removesuffix(": "))
    return "  ".join(fields)


def _table(timing: "Timing") -> str:
    from ..inspection.offline.bench import Spread

    whole = Spread(timing.p50_ms, timing.p99_ms)
    rows = {**timing.stages, "outside the graph": timing.outside_graph, "frame to verdict": whole}
    return "\n".join(
        [
            f"Runtime {timing.runtime} reproduced the recipe's golden scores.",
            f"{timing.frames} frames, {timing.parts} parts, peak memory {timing.peak_rss_mb:.0f} MB",
            f"{'':18}{'p50 ms':>9}{'p99 ms':>9}",
            *(f"{name:18}{spread.p50_ms:9.2f}{spread.p99_ms:9.2f}" for name, spread in rows.items()),
        ]
    )
