"""The recipe, mark and audit commands."""

import json
import math
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from depthgate.models.errors import InputError

from .station import Config

app = typer.Typer()
recipes = typer.Typer(help="Look into recipes, and choose the one that a station uses.", no_args_is_help=True)
app.add_typer(recipes, name="recipe")

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
AllowEscapes = Annotated[
    bool, typer.Option("--allow-escapes", help="Even if it passes bad parts or made marks that the one in use stops.")
]
MEASUREMENT_FACTS = ("unit", "min", "max", "master", "correction", "usual", "spread")


class Truth(str, Enum):
    GOOD = "good"
    BAD = "bad"
    NONE = "none"


MARKS: dict[Truth, Literal["good", "bad"] | None] = {Truth.GOOD: "good", Truth.BAD: "bad", Truth.NONE: None}


@recipes.command()
def show(
    file: Annotated[Path | None, typer.Argument(help="A recipe. [default: the station's active one]")] = None,
    config: Annotated[Path | None, typer.Option(help="The station file.", metavar="FILE")] = None,
    as_json: AsJson = False,
) -> None:
    """What a recipe holds, and how it was made."""
    from dataclasses import asdict

    import yaml

    from depthgate.models.recipe import Recipe

    from ..service.client import StationClient

    if config:
        file = StationClient.of(config).locate(file)
    if file is None:
        raise InputError("name a recipe, or a station with --config")
    recipe = Recipe.read(file)
    view = recipe.view
    channels = [name for name, used in (("colour", view.uses_colour), ("depth", view.uses_depth)) if used]
    facts = {
        "name": recipe.name,
        "sha": recipe.sha,
        "format": recipe.format,
        "frame": "{}x{}".format(*view.size),
        "camera": asdict(recipe.camera) if recipe.camera and recipe.camera.known else None,
        "region": ",".join(map(str, view.region)),
        "uses": channels if recipe.checks else None,
        "checks": [{"method": spec.method, "threshold": spec.threshold} for spec in recipe.checks],
        "measurements": {
            spec.name: {**spec.asked, **{key: getattr(spec, key) for key in MEASUREMENT_FACTS}}
            for spec in recipe.measurements
        },
        "watches": [{"method": spec.method, "threshold": spec.threshold} for spec in recipe.watches],
        "taught_frames": len(recipe.taught.frames),
        **asdict(recipe.made),
    }
    text = json.dumps(facts)
    typer.echo(text if as_json else yaml.safe_dump(json.loads(text), sort_keys=False, width=200).rstrip())


@recipes.command("list")
def list_recipes(config: Config, as_json: AsJson = False) -> None:
    """The recipes that a station holds, newest first. A star marks the active one."""
    from ..config import read_station_file
    from ..recipes.store import RecipeStore

    rows = RecipeStore(read_station_file(config)).listing()
    if as_json:
        typer.echo(json.dumps(rows))
        return
    width = max((len(row["name"]) for row in rows), default=0)
    for row in rows:
        facts = row.get("error") or f"{row['sha'][:12]}  made {row['made_at']}  threshold {_thresholds(row)}"
        line = f"{'*' if row['active'] else ' '} {row['name']:{width}}  number {row['number']:<3} {facts}"
        typer.echo(_printable(f"{line}  {row['origin']}".rstrip()))


@recipes.command()
def activate(
    file: Annotated[Path, typer.Argument(help="A recipe's file, or a name or sha from `recipe list`.")],
    config: Config,
    product: Annotated[
        str | None, typer.Option("--as", help="As a revision of this product. [default: the file's name]")
    ] = None,
    allow_escapes: AllowEscapes = False,
) -> None:
    """Make a station use this recipe, from the next part on. Waits for the outcome."""
    from ..service.client import StationClient

    client = StationClient.of(config)
    typer.echo(client.activate_file(client.locate(file), product_name(product) if product else None, allow_escapes))


@recipes.command()
def rollback(config: Config, allow_escapes: AllowEscapes = False) -> None:
    """Go back to the recipe that served before the last activation. Waits for the outcome."""
    from ..service.client import StationClient

    typer.echo(StationClient.of(config).roll_back(allow_escapes))


@recipes.command()
def limits(
    name: Annotated[str, typer.Argument(help="One of the active recipe's measurements.")],
    config: Config,
    least: Annotated[str | None, typer.Option("--min", help="A number, or none. [default: as it is]")] = None,
    most: Annotated[str | None, typer.Option("--max", help="A number, or none. [default: as it is]")] = None,
    allow_escapes: AllowEscapes = False,
) -> None:
    """Change a measurement's limits, from the next part on. It takes no new fit."""
    from depthgate.calibration.methods.measure.plan import Tolerance, parsed
    from depthgate.calibration.revision.renew import signed
    from depthgate.calibration.revision.tolerances import changes_in_words, spec_named, with_limits
    from depthgate.models.recipe import Recipe

    from ..service.client import StationClient

    given = {key: text for key, text in (("min", least), ("max", most)) if text is not None}
    if not given:
        raise InputError("give --min, --max or both")
    client = StationClient.of(config)
    old = Recipe.read(client.locate(None))
    spec = spec_named(old, name)
    asked = {key: None if text == "none" else number(f"--{key}", text) for key, text in given.items()}
    new = with_limits(old, {name: parsed(Tolerance, {"min": spec.min, "max": spec.max} | asked, name)})
    typer.echo("\n".join(new.made.summary))
    new = client.store.add_new(signed(new, old, client.who, changes_in_words(old, new)), old.name)
    typer.echo(client.activate(new, allow_escapes))


@app.command()
def mark(
    result_id: Annotated[int, typer.Argument(min=0, max=2**63 - 1, metavar="ID", help="From `record find`.")],
    truth: Annotated[Truth, typer.Argument(help="What the part really was; none takes a mark back.")],
    config: Config,
) -> None:
    """Say that a recorded part was really good or really bad."""
    from ..record import marks
    from ..service.client import StationClient

    client = StationClient.of(config)
    kept = marks.mark(client.config.state_dir, result_id, MARKS[truth], client.who)
    command = f"depthgate recalibrate --from-record --config {config}"
    if truth is Truth.NONE:
        typer.echo(f"Result {result_id} has no mark now. If a recipe has learned from it, this undoes that: {command}")
        return
    frame = "Its frame is in the kept set." if kept else "Its frame was not recorded, so nothing can learn from it."
    typer.echo(f"Result {result_id} is marked {truth.value}. {frame}")
    if kept and truth is Truth.GOOD:
        typer.echo(f"To teach the recipe the parts that are marked good: {command}")


@app.command()
def audit(config: Config, as_json: AsJson = False) -> None:
    """Who changed which recipe or threshold, when, and from what. Oldest first."""
    from ..record.audit import entries
    from ..service.control import state_dir_of

    for entry in entries(state_dir_of(config)):
        typer.echo(json.dumps(entry) if as_json else _audit_line(entry))


def number(option: str, text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(value := float(text)):
            return value
    raise InputError(f"{option} {text}: expected a number")


def product_name(text: str) -> str:
    if not text.isprintable() or text.startswith(".") or not 0 < len(text) <= 128 or {"/", "\\"} & set(text):
        raise InputError(f"{text!r} cannot be a product's name, which is also its file's")
    return text


def _audit_line(entry: dict[str, Any]) -> str:
    sides = []
    for value in (entry["before"], entry["after"]):
        if isinstance(value, dict):
            sides.append(f"{value['name']} {value['sha'][:12]} (threshold {_thresholds(value)})")
        elif isinstance(value, str):
            sides.append(value)
    if entry["action"] in ("mark", "label") and entry["after"] is None:  # it was taken away
        sides.append("none")
    fields = entry["at"], entry["who"], entry["action"], " -> ".join(sides), entry["detail"]
    return _printable("  ".join(field for field in fields if field))


def _printable(line: str) -> str:
    """Users' text must not reach the terminal as control codes."""
    return "".join(filter(str.isprintable, line))


def _thresholds(recipe: dict[str, Any]) -> str:
    return ", ".join(f"{threshold:.3g}" for threshold in recipe["thresholds"])
