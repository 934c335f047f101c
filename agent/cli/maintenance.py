"""The capture, recalibrate and verify commands."""

import json
import sys
from enum import Enum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from depthgate.calibration.methods.table import check_for_good_parts
from depthgate.calibration.options import Options
from depthgate.models.errors import InputError

from ..recipes.capture_folders import new_capture
from .bars import progress_bars
from .calibrate import BOX, box
from .recipe import AllowEscapes, AsJson, product_name
from .station import Config

if TYPE_CHECKING:
    from depthgate.models.recipe import Recipe

    from ..recipes.capture import Wishes
    from ..recipes.recalibration import Job
    from ..service.client import Desk

app = typer.Typer()

Product = Annotated[str | None, typer.Option(help="Another product than the active one, or a new one.", metavar="NAME")]
Roi = Annotated[str | None, typer.Option(help="Look only here, in pixels. [default: as the recipe does]", metavar=BOX)]
Scene = Annotated[str | None, typer.Option(help="As for calibrate. [default: the recipe's, or belt]")]
Wait = Annotated[float, typer.Option(min=0.1, help="Stop when no part has come for this long.", metavar="SECONDS")]

TAKES: dict[str, set[str]] = {
    "plane": set(),
    "threshold": {"false_reject"},
    "add": {"method", "false_reject", "size"},
    "bind": {"false_reject", "roi", "travel_degrees"},
}

tell = partial(typer.echo, err=True)


class Only(str, Enum):
    PLANE = "plane"
    THRESHOLD = "threshold"


@app.command()
def capture(
    config: Config,
    out: Annotated[Path | None, typer.Option(help="A new folder. [default: in the state folder]")] = None,
    parts: Annotated[int, typer.Option(min=1, max=10_000, help="How many good parts.")] = 100,
    product: Product = None,
    roi: Roi = None,
    scene: Scene = None,
    wait: Wait = 60,
) -> None:
    """Record the empty belt and then good parts, from the camera or through the running station."""
    from ..recipes import capture as field
    from ..recipes.refit import give_way

    desk, name, recipe = _product(config, product)
    wishes = _wishes(desk, recipe, parts, wait, _changes(roi=roi and box("--roi", roi), scene=scene))
    out = out or new_capture(desk.config.state_dir, name)
    give_way(desk.config, wholly=False)
    with field.borrowed_camera(desk, recipe) as (camera, settings):
        count = field.capture(camera, settings, out, wishes)
    typer.echo(f"Captured {count} good parts in {out}")


@app.command()
def recalibrate(
    config: Config,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Activate the new recipe without asking.")] = False,
    only: Annotated[Only | None, typer.Option(help="Renew only this, in seconds.")] = None,
    bind: Annotated[bool, typer.Option("--bind", help="Renew view and threshold, for another camera.")] = False,
    add: Annotated[
        str | None, typer.Option(help="Fit only this check, such as prn, beside the others.", metavar="METHOD")
    ] = None,
    parts: Annotated[
        int | None, typer.Option(min=3, max=10_000, help="To capture. [default: 100; 30 for a threshold; 10 to bind]")
    ] = None,
    data: Annotated[Path | None, typer.Option(help="Take the good parts from here, as calibrate does.")] = None,
    from_record: Annotated[bool, typer.Option("--from-record", help="Take the parts that are marked good.")] = False,
    kept: Annotated[Path | None, typer.Option(help="More known parts to compare on: test/good, test/<kind>.")] = None,
    allow_escapes: AllowEscapes = False,
    product: Product = None,
    size: Annotated[str | None, typer.Option(help="As for calibrate. [default: the recipe's]")] = None,
    false_reject: Annotated[float | None, typer.Option(help="As for calibrate. [default: the recipe's]")] = None,
    travel: Annotated[float | None, typer.Option(help="As for calibrate. [default: the recipe's, or 0]")] = None,
    roi: Roi = None,
    scene: Scene = None,
    wait: Wait = 60,
) -> None:
    """Capture good parts, fit, compare with the recipe in use, and activate. The line runs on."""
    from depthgate.calibration.revision.renew import require_good_parts_to_teach

    from ..recipes.activation import refusal_of
    from ..recipes.recalibration import PARTS, Recalibration

    region = roi and box("--roi", roi)
    changes = _changes(size=size, false_reject=false_reject, travel_degrees=travel, roi=region, scene=scene, method=add)
    job = _job(only, bind, changes)
    if data and from_record:
        raise InputError("give --data or --from-record, not both")
    if kept and not kept.is_dir():
        raise InputError(f"{kept}: no such folder")
    desk, name, old = _product(config, product)
    if old is None and job != "whole":
        raise InputError(f"there is no recipe of {name} to renew yet; recalibrate without --only, --bind or --add")
    if old and (job not in ("plane", "add") or not old.checks):
        require_good_parts_to_teach(old)  # now, and not after the capture
    work, began = Recalibration(desk, name, old, job), desk.book.active().stem
    if from_record:
        lesson = work.from_record()
    else:
        lesson = (
            work.from_folder(data) if data else work.captured(_wishes(desk, old, parts or PARTS[job], wait, changes))
        )
    with progress_bars() as progress:
        new = work.make(lesson, changes, progress)
    comparison = work.compare(new, kept)
    typer.echo("\n".join([*new.made.summary, *(comparison.in_words() if old else ())]))
    later = f"depthgate recipe activate {new.sha[:12]} --config {config}"
    if comparison.escapes and not allow_escapes:
        desk.note("activate refused", detail=f"{new.name} {new.sha[:12]}: {refusal_of(comparison.escapes)}")
        raise InputError(f"{new.name} {new.sha[:12]} is not activated: {refusal_of(comparison.escapes)}")
    if yes or (sys.stdin.isatty() and typer.confirm(f"Activate it as {name}?")):
        if (now := desk.book.active().stem) not in (name, began):
            raise InputError(
                f"the line has changed to {now} meanwhile, so this is not activated; if it is right: {later}"
            )
        typer.echo(desk.activate(new, allow_escapes, f"recalibrate: {job}"))
    else:
        typer.echo(f"Not activated. To do so: {later}")


@app.command()
def verify(
    config: Config,
    parts: Annotated[
        str | None, typer.Option(help="In the order they will come: good,bad,crack=bad. [default: verify.parts]")
    ] = None,
    repeat: Annotated[int, typer.Option(min=1, max=100, help="They all come this many times.")] = 1,
    keep: Annotated[bool, typer.Option("--keep", help="Mark them, so that they join the kept set.")] = False,
    study: Annotated[bool, typer.Option("--study", help="Run nothing; show the gauge study so far.")] = False,
    wait: Wait = 120,
    as_json: AsJson = False,
) -> None:
    """Run known parts through the live station. Fails if a verdict is wrong."""
    from dataclasses import asdict

    from ..recipes import verification as field

    desk, _, recipe = _product(config, None)
    trials: list[dict[str, Any]] = []
    if not study:
        known = field.known_parts(parts.split(",") if parts else desk.config.verify.parts)
        trials = field.verify(desk, known * repeat, wait, tell)
        if keep:
            field.keep(desk, trials[: len(known)])
    gauge = field.study(desk, trials[-1]["recipe_sha"] if trials else recipe.sha if recipe else "")
    typer.echo(json.dumps({"trials": trials, "study": asdict(gauge)}) if as_json else "\n".join(gauge.in_words()))
    if wrong := [trial["part"] for trial in trials if not trial["right"]]:
        raise InputError(f"verification failed: {len(wrong)} of {len(trials)} verdicts were wrong: {', '.join(wrong)}")


def _product(config: Path, name: str | None) -> "tuple[Desk, str, Recipe | None]":
    from ..config import read_station_file
    from ..service.client import Desk

    desk = Desk(read_station_file(config))
    name = product_name(name) if name else desk.book.active().stem
    return desk, name, desk.recipe_of(name)


def _changes(**given: Any) -> dict[str, Any]:
    changes = {key: value for key, value in given.items() if value is not None}
    check_for_good_parts(Options(**changes))  # refuses a bad one now, and not after the capture
    return changes


def _job(only: Only | None, bind: bool, changes: dict[str, Any]) -> "Job":
    add = changes.get("method")
    if bool(only) + bind + bool(add) > 1:
        raise InputError("give one of --only, --bind and --add, not both")
    job: Job = "plane" if only is Only.PLANE else "threshold" if only else "bind" if bind else "add" if add else "whole"
    for key in set(changes) - TAKES.get(job, set(changes)):
        option = key.removesuffix("_degrees").replace("_", "-")
        raise InputError(f"--{option} has no effect with --{'only ' * bool(only)}{job}")
    return job


def _wishes(desk: "Desk", recipe: "Recipe | None", parts: int, wait_s: float, changes: dict[str, Any]) -> "Wishes":
    from ..recipes.capture import Wishes
    from ..recipes.picker import Look

    ask = (lambda text: input(f"{text} ")) if sys.stdin.isatty() else None
    of_parts = recipe if recipe and recipe.checks else None  # a watch's view knows nothing of parts
    return Wishes(Look.of(desk.config, of_parts, changes), parts, wait_s, tell, ask)
