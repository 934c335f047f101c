"""The capture and verify commands, and what they share with recalibrate."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from depthgate.calibration.methods.table import check_for_good_parts
from depthgate.calibration.options import Options
from depthgate.models.errors import InputError

from .calibrate import BOX, box
from .found import say_found
from .recipe import AsJson, number, product_name
from .station import Config

if TYPE_CHECKING:
    from depthgate.models.recipe import Recipe

    from ..recipes.capture import CaptureOptions
    from ..service.client import StationClient

app = typer.Typer()

Product = Annotated[str | None, typer.Option(help="Another product than the active one, or a new one.", metavar="NAME")]
Roi = Annotated[str | None, typer.Option(help="Look only here, in pixels. [default: as the recipe does]", metavar=BOX)]
Scene = Annotated[str | None, typer.Option(help="As for calibrate. [default: the recipe's, or belt]")]
Wait = Annotated[float, typer.Option(min=0.1, help="Stop when no part has come for this long.", metavar="SECONDS")]

say = partial(typer.echo, err=True)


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

    client, name, recipe = open_product(config, product)
    changes = option_changes(roi=box("--roi", roi) if roi else None, scene=scene)
    options = capture_options(client, recipe, parts, wait, changes)
    out = out or new_capture(client.config.state_dir, name)
    say_what_folders_hold(client, None, None, uses_camera=True)
    priority.lower()
    with client.camera(recipe) as (camera, settings):
        count = capture_parts(camera, settings, out, options)
    typer.echo(f"Captured {count} good parts in {out}")


@app.command()
def verify(
    config: Config,
    parts: Annotated[
        str | None, typer.Option(help="In the order they will come: good,bad,crack=bad. [default: verify.parts]")
    ] = None,
    repeat: Annotated[int, typer.Option(min=1, max=100, help="They all come this many times.")] = 1,
    keep: Annotated[bool, typer.Option("--keep", help="Mark them, so that they join the kept set.")] = False,
    study: Annotated[bool, typer.Option("--study", help="Run nothing; show the gauge study so far.")] = False,
    operator: Annotated[str, typer.Option(help="Who loads the parts, for gauge R&R.", metavar="NAME")] = "",
    reference: Annotated[
        list[str] | None,
        typer.Option(help="A true value of the part named master. [default: the recipe's]", metavar="NAME=VALUE"),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Write the study as a page to print and sign.", metavar="FILE")
    ] = None,
    wait: Wait = 120,
    as_json: AsJson = False,
) -> None:
    """Run known parts through the live station. Fails if a verdict is wrong."""
    from depthgate.calibration.report import check_report_path
    from depthgate.calibration.revision.capability import Capability
    from depthgate.calibration.revision.gauge import Study
    from depthgate.calibration.revision.sign_off import SignOff
    from depthgate.models.recipe import Recipe

    from ..recipes.verification import Verification, known_parts

    client, _, recipe = open_product(config, None)
    verification = Verification(client.config.state_dir, client.who, client.ask, operator)
    references = _references(reference or (), recipe)
    if out:
        check_report_path(out)
    recipe_sha = recipe.sha if recipe else ""
    trials: list[dict[str, Any]] = []
    if not study:
        known = known_parts(parts.split(",") if parts else client.config.verify.parts)
        trials = verification.run(known * repeat, wait, say)
        recipe_sha = trials[-1]["recipe_sha"]
        if keep:
            verification.keep(trials[: len(known)])
    if trials and recipe and recipe.sha != recipe_sha:  # the product was changed meanwhile
        recipe = Recipe.read(client.store.find(recipe_sha, trials[-1]["recipe"]))
        references = _references((), recipe)
    so_far = verification.trials(recipe_sha)
    gauge = Study.of(so_far)
    capabilities = [
        Capability.of(spec, so_far, references[spec.name]) for spec in (recipe.measurements if recipe else ())
    ]
    if as_json:
        typer.echo(
            json.dumps({"trials": trials, "study": asdict(gauge), "measurements": list(map(asdict, capabilities))})
        )
    else:
        typer.echo("\n".join([*gauge.in_words(), *(line for study in capabilities for line in study.in_words())]))
    if out and recipe:
        SignOff(client.config.station, recipe, gauge, capabilities, any(trial.simulated for trial in so_far)).write(out)
        say(f"Wrote {out}.")
    if wrong := [trial["part"] for trial in trials if not trial["right"]]:
        names = ", ".join(dict.fromkeys(wrong))
        raise InputError(f"verification failed: {len(wrong)} of {len(trials)} verdicts were wrong: {names}")


def _references(texts: Sequence[str], recipe: "Recipe | None") -> dict[str, float | None]:
    """The master's true value of each measurement: as given, or else the one that it was corrected by."""
    references = {spec.name: spec.master for spec in recipe.measurements} if recipe else {}
    for text in texts:
        name, _, value = text.partition("=")
        if name not in references:
            raise InputError(
                f"--reference {text}: expected NAME=VALUE, with one of {', '.join(references) or 'no name'}"
            )
        references[name] = number(f"--reference {name}", value)
    return references


def open_product(config: Path, product: str | None) -> "tuple[StationClient, str, Recipe | None]":
    """The station, the product's name, and its recipe if it has one. Without `product`, the active one."""
    from ..service.client import StationClient

    client = StationClient.of(config)
    name = product_name(product) if product else client.active_product
    return client, name, client.recipe_of(name)


def say_what_folders_hold(client: "StationClient", data: Path | None, kept: Path | None, uses_camera: bool) -> None:
    from ..cameras.files import cases_found, frames_found, samples_found

    source = client.config.camera.source
    if uses_camera and isinstance(source, Path):
        say_found(frames_found(source))
    if data:
        say_found(samples_found(data))
    if kept:
        say_found(cases_found(kept))


def option_changes(**given: Any) -> dict[str, Any]:
    changes = {key: value for key, value in given.items() if value is not None}
    check_for_good_parts(Options(**changes))  # refuses a bad one now, and not after the capture
    return changes


def capture_options(
    client: "StationClient", recipe: "Recipe | None", parts: int, wait_s: float, changes: dict[str, Any]
) -> "CaptureOptions":
    from ..recipes.capture import CaptureOptions
    from ..recipes.picker import SceneHints

    ask = (lambda text: input(f"{text} ")) if sys.stdin.isatty() else None
    if recipe and not recipe.checks:  # the view of a recipe that only watches knows nothing of parts
        recipe = None
    return CaptureOptions(SceneHints.of(client.config, recipe, changes), parts, wait_s, say, ask)
