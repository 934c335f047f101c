"""The recalibrate command."""

import sys
from dataclasses import replace
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from depthgate.models.errors import InputError

from .bars import progress_bars
from .calibrate import Measure, box, comma_separated, read_plan
from .maintenance import Product, Roi, Scene, Wait, capture_options, open_product, option_changes, say_what_folders_hold
from .recipe import AllowEscapes
from .station import Config

if TYPE_CHECKING:
    from depthgate.calibration.revision.screening import Screening
    from depthgate.models.recipe import Recipe

    from ..recipes.capture import CaptureOptions
    from ..recipes.lots import Lot
    from ..recipes.recalibration import Job
    from ..service.client import StationClient

app = typer.Typer()

OPTIONS_BY_JOB: dict[str, set[str]] = {  # the other jobs take them all
    "plane": set(),
    "measure": set(),
    "threshold": {"false_reject"},
    "add": {"method", "false_reject", "size"},
    "bind": {"false_reject", "roi", "travel_degrees"},
}

MAX_PICTURES = 100  # of parts that were left out


class Only(str, Enum):
    PLANE = "plane"
    THRESHOLD = "threshold"


@app.command()
def recalibrate(
    config: Config,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Activate the new recipe without asking.")] = False,
    from_record: Annotated[bool, typer.Option("--from-record", help="Take the parts that are marked good.")] = False,
    data: Annotated[Path | None, typer.Option(help="Take the good parts from here, as calibrate does.")] = None,
    accept: Annotated[
        list[str] | None,
        typer.Option(help="A frame that was left out but shows a good part, or `all`.", metavar="NAME"),
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Forget the parts that were taught before.")] = False,
    only: Annotated[Only | None, typer.Option(help="Renew only this, in seconds.")] = None,
    bind: Annotated[bool, typer.Option("--bind", help="Renew view and threshold, for another camera.")] = False,
    add: Annotated[
        str | None, typer.Option(help="Fit only this check, such as prn, beside the others.", metavar="METHOD")
    ] = None,
    measure: Measure = None,
    parts: Annotated[
        int | None, typer.Option(min=3, max=10_000, help="To capture. [default: 30; 100 to start afresh; 10 to bind]")
    ] = None,
    kept: Annotated[Path | None, typer.Option(help="More known parts to compare on: test/good, test/<kind>.")] = None,
    allow_escapes: AllowEscapes = False,
    product: Product = None,
    size: Annotated[str | None, typer.Option(help="As for calibrate. [default: the recipe's]")] = None,
    false_reject: Annotated[float | None, typer.Option(help="As for calibrate. [default: the recipe's]")] = None,
    travel: Annotated[float | None, typer.Option(help="As for calibrate. [default: measured]")] = None,
    roi: Roi = None,
    scene: Scene = None,
    wait: Wait = 60,
) -> None:
    """Teach the recipe that these parts are good too, compare it with the one in use, and activate it."""
    from depthgate.calibration.revision.tolerances import require_no_new_regions
    from depthgate.calibration.samples import Samples

    from ..recipes import priority
    from ..recipes.checks import refusal_for
    from ..recipes.lots import Lot
    from ..recipes.recalibration import Recalibration

    region = box("--roi", roi) if roi else None
    changes = option_changes(
        size=size, false_reject=false_reject, travel_degrees=travel, roi=region, scene=scene, method=add
    )
    plan = read_plan(measure) if measure else None
    if data and from_record:
        raise InputError("give --data or --from-record, not both")
    if kept and not kept.is_dir():
        raise InputError(f"{kept}: no such folder")
    client, name, old = open_product(config, product)
    only_measures = bool(plan and old and not fresh)
    job = _job(only, bind, fresh, only_measures, changes)
    _check_job_suits_recipe(job, name, old)
    if only_measures and (from_record or parts or accept):
        raise InputError("--measure fits no check, so it takes no --from-record, --parts or --accept")
    if plan and not data:
        require_no_new_regions(plan, old if only_measures else None)
    say_what_folders_hold(client, data, kept, uses_camera=not (data or from_record or only_measures))
    product_at_start = client.active_product

    if from_record:
        lot = _marked_lot(client, name, old)
    elif data:
        lot = Lot.in_folder(data)
    elif only_measures:
        lot = Lot(Samples(()))
    else:
        options = capture_options(client, old, parts or _default_parts(job, old), wait, changes)
        lot = _captured_lot(client, name, old, job, options)
    if client.is_running():
        priority.lower_to_idle(client.config.camera)
    with progress_bars() as progress:
        recalibration = Recalibration(client.config, name, old, job, client.who, changes, progress, plan)
        screening = recalibration.screen(lot).accepting(comma_separated(accept or ()))
    screening = _shown_and_accepted(client, name, lot, screening, may_ask=not yes)
    with progress_bars() as progress:
        new, comparison = replace(recalibration, progress=progress).make(lot, screening, kept)
    typer.echo("\n".join([*new.made.summary, *(comparison.in_words() if old else ())]))

    command = f"depthgate recipe activate {new.sha[:12]} --config {config}"
    if (blinder := comparison.why_blinder()) and not allow_escapes:
        client.note_refusal(f"{new.name} {new.sha[:12]}: {blinder}")
        advice = ". To teach these parts instead, leave out --only" if job == "threshold" else ""
        raise InputError(f"{new.name} {new.sha[:12]} is not activated: {refusal_for(blinder)}{advice}")
    if blinder:
        typer.echo(f"Warning: {blinder}.")
        command += " --allow-escapes"
    if not (yes or (sys.stdin.isatty() and typer.confirm(f"Activate it as {name}?"))):
        typer.echo(f"Not activated. To do so: {command}")
    elif (active := client.active_product) not in (name, product_at_start):
        why = f"the line has changed to {active} meanwhile"
        raise InputError(f"{why}, so this is not activated; if it is right: {command}")
    else:
        typer.echo(client.activate(new, allow_escapes))


def _job(only: Only | None, bind: bool, fresh: bool, measure: bool, changes: dict[str, Any]) -> "Job":
    is_asked: dict[Job, bool] = {
        "plane": only is Only.PLANE,
        "threshold": only is Only.THRESHOLD,
        "bind": bind,
        "add": "method" in changes,
        "fresh": fresh,
        "measure": measure,
    }
    jobs = [job for job in is_asked if is_asked[job]]
    if not jobs:
        return "teach"
    if len(jobs) > 1:
        raise InputError(f"give one of --only, --bind, --add and {'--measure' if measure else '--fresh'}")
    [job] = jobs
    for key in changes:
        if key not in OPTIONS_BY_JOB.get(job, changes):
            option = key.removesuffix("_degrees").replace("_", "-")
            job_flag = f"--only {job}" if only else f"--{job}"
            raise InputError(f"--{option} has no effect with {job_flag}")
    return job


def _check_job_suits_recipe(job: "Job", product: str, old: "Recipe | None") -> None:
    """Refuse now what would otherwise fail after the capture."""
    from depthgate.calibration.revision.renew import require_good_parts_to_teach

    if old is None and job not in ("teach", "fresh"):
        raise InputError(f"there is no recipe of {product} to renew yet; recalibrate without --only, --bind or --add")
    if old and (job not in ("plane", "add", "measure") or not old.checks):
        require_good_parts_to_teach(old)


def _default_parts(job: "Job", old: "Recipe | None") -> int:
    from ..recipes.recalibration import DEFAULT_PARTS

    has_frames = old is not None and bool(old.taught.frames)
    return DEFAULT_PARTS["fresh" if job in ("teach", "add") and not has_frames else job]


def _marked_lot(client: "StationClient", product: str, old: "Recipe | None") -> "Lot":
    from ..recipes.lots import Lot

    if old is None:
        raise InputError(f"there is no recipe of {product} yet, so none of its parts is marked")
    return Lot.marked(client.config.state_dir, old)


def _captured_lot(
    client: "StationClient", product: str, old: "Recipe | None", job: "Job", options: "CaptureOptions"
) -> "Lot":
    from ..recipes import priority
    from ..recipes.lots import Lot

    priority.lower()
    with client.camera(old) as (camera, settings):
        if job == "plane":
            return Lot.of_the_belt(camera, options)
        return Lot.captured(client.config.state_dir, product, camera, settings, options)


def _shown_and_accepted(
    client: "StationClient", product: str, lot: "Lot", screening: "Screening", may_ask: bool
) -> "Screening":
    """Show the parts that are left out, and at a terminal ask whether any of them is good."""
    from depthgate.calibration.report import write_left_out_report

    from ..recipes.capture_folders import left_out_page

    for line in screening.in_words():
        typer.echo(line)
    if not (screening.suspects and screening.view):
        return screening
    page, shown = left_out_page(client.config.state_dir, product), screening.suspects[:MAX_PICTURES]
    parts = ((suspect.why, screening.frames[suspect.index], suspect.finding) for suspect in shown)
    write_left_out_report(screening.view, parts, page)
    typer.echo(f"Look at them in {page}.")
    if may_ask and sys.stdin.isatty():
        return screening.accepting(input("Name any that are good, or `all`. Enter leaves them out: ").split())
    typer.echo(f"If one is good, run this again with --data {lot.folder} --accept NAME.")
    return screening
