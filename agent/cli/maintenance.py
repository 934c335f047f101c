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

from .bars import progress_bars
from .calibrate import BOX, box
from .found import say_found
from .recipe import AllowEscapes, AsJson, product_name
from .station import Config

if TYPE_CHECKING:
    from depthgate.models.recipe import Recipe

    from ..recipes.capture import CaptureOptions
    from ..recipes.recalibration import Job
    from ..service.client import StationClient

app = typer.Typer()

Product = Annotated[str | None, typer.Option(help="Another product than the active one, or a new one.", metavar="NAME")]
Roi = Annotated[str | None, typer.Option(help="Look only here, in pixels. [default: as the recipe does]", metavar=BOX)]
Scene = Annotated[str | None, typer.Option(help="As for calibrate. [default: the recipe's, or belt]")]
Wait = Annotated[float, typer.Option(min=0.1, help="Stop when no part has come for this long.", metavar="SECONDS")]

OPTIONS_BY_JOB: dict[str, set[str]] = {  # a whole recalibration takes them all
    "plane": set(),
    "threshold": {"false_reject"},
    "add": {"method", "false_reject", "size"},
    "bind": {"false_reject", "roi", "travel_degrees"},
}

say = partial(typer.echo, err=True)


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
    from ..recipes import priority
    from ..recipes.capture import capture as capture_parts
    from ..recipes.capture_folders import new_capture

    client, name, recipe = _open_product(config, product)
    changes = _option_changes(roi=box("--roi", roi) if roi else None, scene=scene)
    options = _capture_options(client, recipe, parts, wait, changes)
    out = out or new_capture(client.config.state_dir, name)
    _say_what_folders_hold(client, None, None, uses_camera=True)
    priority.lower()
    with client.camera(recipe) as (camera, settings):
        count = capture_parts(camera, settings, out, options)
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
    from ..recipes import priority
    from ..recipes.checks import escapes_in_words
    from ..recipes.recalibration import DEFAULT_PARTS, Recalibration

    region = box("--roi", roi) if roi else None
    changes = _option_changes(
        size=size, false_reject=false_reject, travel_degrees=travel, roi=region, scene=scene, method=add
    )
    job = _job(only, bind, changes)
    if data and from_record:
        raise InputError("give --data or --from-record, not both")
    if kept and not kept.is_dir():
        raise InputError(f"{kept}: no such folder")
    client, name, old = _open_product(config, product)
    _check_job_suits_recipe(job, name, old)
    _say_what_folders_hold(client, data, kept, uses_camera=not (data or from_record))
    product_at_start = client.active_product

    recalibration = Recalibration(client.config, name, old, job)
    if from_record:
        fit_input = recalibration.from_record()
    elif data:
        fit_input = recalibration.from_folder(data)
    else:
        options = _capture_options(client, old, parts or DEFAULT_PARTS[job], wait, changes)
        priority.lower()
        with client.camera(old) as (camera, settings):
            fit_input = recalibration.from_camera(camera, settings, options)
    if client.is_running():
        priority.lower_to_idle(client.config.camera)
    with progress_bars() as progress:
        new = recalibration.make(fit_input, changes, progress)
    comparison = recalibration.compare(new, kept)
    typer.echo("\n".join([*new.made.summary, *(comparison.in_words() if old else ())]))

    if comparison.escapes and not allow_escapes:
        refusal = escapes_in_words(comparison.escapes)
        client.note_refusal(f"{new.name} {new.sha[:12]}: {refusal}")
        raise InputError(f"{new.name} {new.sha[:12]} is not activated: {refusal}")
    command = f"depthgate recipe activate {new.sha[:12]} --config {config}"
    if not (yes or (sys.stdin.isatty() and typer.confirm(f"Activate it as {name}?"))):
        typer.echo(f"Not activated. To do so: {command}")
    elif (active := client.active_product) not in (name, product_at_start):
        why = f"the line has changed to {active} meanwhile"
        raise InputError(f"{why}, so this is not activated; if it is right: {command}")
    else:
        typer.echo(client.activate(new, allow_escapes, f"recalibrate: {job}"))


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

    from ..recipes.verification import Verification, known_parts

    client, _, recipe = _open_product(config, None)
    verification = Verification(client.config.state_dir, client.who, client.ask)
    recipe_sha = recipe.sha if recipe else ""
    trials: list[dict[str, Any]] = []
    if not study:
        known = known_parts(parts.split(",") if parts else client.config.verify.parts)
        trials = verification.run(known * repeat, wait, say)
        recipe_sha = trials[-1]["recipe_sha"]
        if keep:
            verification.keep(trials[: len(known)])
    gauge = verification.study(recipe_sha)
    typer.echo(json.dumps({"trials": trials, "study": asdict(gauge)}) if as_json else "\n".join(gauge.in_words()))
    if wrong := [trial["part"] for trial in trials if not trial["right"]]:
        raise InputError(f"verification failed: {len(wrong)} of {len(trials)} verdicts were wrong: {', '.join(wrong)}")


def _open_product(config: Path, product: str | None) -> "tuple[StationClient, str, Recipe | None]":
    """The station, the product's name, and its recipe if it has one. Without `product`, the active one."""
    from ..service.client import StationClient

    client = StationClient.of(config)
    name = product_name(product) if product else client.active_product
    return client, name, client.recipe_of(name)


def _say_what_folders_hold(client: "StationClient", data: Path | None, kept: Path | None, uses_camera: bool) -> None:
    from ..cameras.files import cases_found, frames_found, samples_found

    source = client.config.camera.source
    if uses_camera and isinstance(source, Path):
        say_found(frames_found(source))
    if data:
        say_found(samples_found(data))
    if kept:
        say_found(cases_found(kept))


def _option_changes(**given: Any) -> dict[str, Any]:
    changes = {key: value for key, value in given.items() if value is not None}
    check_for_good_parts(Options(**changes))  # refuses a bad one now, and not after the capture
    return changes


def _job(only: Only | None, bind: bool, changes: dict[str, Any]) -> "Job":
    is_asked: dict[Job, bool] = {
        "plane": only is Only.PLANE,
        "threshold": only is Only.THRESHOLD,
        "bind": bind,
        "add": "method" in changes,
    }
    jobs = [job for job in is_asked if is_asked[job]]
    if not jobs:
        return "whole"
    if len(jobs) > 1:
        raise InputError("give one of --only, --bind and --add, not both")
    [job] = jobs
    for key in changes:
        if key not in OPTIONS_BY_JOB[job]:
            option = key.removesuffix("_degrees").replace("_", "-")
            job_flag = f"--only {job}" if only else f"--{job}"
            raise InputError(f"--{option} has no effect with {job_flag}")
    return job


def _check_job_suits_recipe(job: "Job", product: str, old: "Recipe | None") -> None:
    """Refuse now what would otherwise fail after the capture."""
    from depthgate.calibration.revision.renew import require_good_parts_to_teach

    if old is None and job != "whole":
        raise InputError(f"there is no recipe of {product} to renew yet; recalibrate without --only, --bind or --add")
    if old and (job not in ("plane", "add") or not old.checks):
        require_good_parts_to_teach(old)


def _capture_options(
    client: "StationClient", recipe: "Recipe | None", parts: int, wait_s: float, changes: dict[str, Any]
) -> "CaptureOptions":
    from ..recipes.capture import CaptureOptions
    from ..recipes.picker import SceneHints

    ask = (lambda text: input(f"{text} ")) if sys.stdin.isatty() else None
    if recipe and not recipe.checks:  # the view of a recipe that only watches knows nothing of parts
        recipe = None
    return CaptureOptions(SceneHints.of(client.config, recipe, changes), parts, wait_s, say, ask)
