"""The recipe, mark and audit commands."""

import json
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
    bool, typer.Option("--allow-escapes", help="Even if it passes a known bad part that the recipe in use stops.")
]


class Truth(str, Enum):
    GOOD = "good"
    BAD = "bad"
    NONE = "none"


MEANS: dict[Truth, Literal["good", "bad"] | None] = {Truth.GOOD: "good", Truth.BAD: "bad", Truth.NONE: None}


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

    from ..config import read_station_file
    from ..service.client import Desk

    if not (file or config):
        raise InputError("name a recipe, or a station with --config")
    recipe = Recipe.read(Desk(read_station_file(config)).locate(file) if config else file or "")
    view = recipe.view
    facts = {
        "name": recipe.name,
        "sha": recipe.sha,
        "format": recipe.format,
        "frame": "{}x{}".format(*view.size),
        "camera": recipe.camera and asdict(recipe.camera),
        "region": ",".join(map(str, view.region)),
        "uses": ["colour"] * view.uses_colour + ["depth"] * view.uses_depth if recipe.checks else None,
        "checks": [{"method": spec.method, "threshold": spec.threshold} for spec in recipe.checks],
        "watches": [{"method": spec.method, "threshold": spec.threshold} for spec in recipe.watches],
        **asdict(recipe.made),
    }
    text = json.dumps(facts)
    typer.echo(text if as_json else yaml.safe_dump(json.loads(text), sort_keys=False, width=200).rstrip())


@recipes.command("list")
def list_recipes(config: Config, as_json: AsJson = False) -> None:
    """The recipes that a station holds, newest first. A star marks the active one."""
    from ..config import read_station_file
    from ..recipes.store import RecipeBook

    rows = RecipeBook(read_station_file(config)).listing()
    if as_json:
        return typer.echo(json.dumps(rows))
    width = max(len(row["name"]) for row in rows)
    for row in rows:
        facts = row.get("error") or f"{row['sha'][:12]}  made {row['made_at']}  threshold {_thresholds(row)}"
        typer.echo(f"{'*' if row['active'] else ' '} {row['name']:{width}}  number {row['number']:<3} {facts}")
    return None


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
    from ..config import read_station_file
    from ..service.client import Desk

    desk = Desk(read_station_file(config))
    typer.echo(desk.activate_file(desk.locate(file), product and product_name(product), allow_escapes))


@recipes.command()
def rollback(config: Config) -> None:
    """Go back to the recipe that served before the last activation. Waits for the outcome."""
    from ..config import read_station_file
    from ..service.client import Desk

    typer.echo(Desk(read_station_file(config)).roll_back())


@app.command()
def mark(
    result_id: Annotated[int, typer.Argument(min=0, max=2**63 - 1, metavar="ID", help="From `record find`.")],
    truth: Annotated[Truth, typer.Argument(help="What the part really was; none takes a mark back.")],
    config: Config,
) -> None:
    """Say that a recorded part was really good or really bad."""
    from ..config import read_station_file
    from ..service.client import Desk

    kept = Desk(read_station_file(config)).mark(result_id, MEANS[truth])
    if truth is Truth.NONE:
        return typer.echo(f"Result {result_id} has no mark now.")
    frame = "Its frame is in the kept set." if kept else "Its frame was not recorded, so nothing can learn from it."
    return typer.echo(f"Result {result_id} is marked {truth.value}. {frame}")


@app.command()
def audit(config: Config, as_json: AsJson = False) -> None:
    """Who changed which recipe or threshold, when, and from what. Oldest first."""
    from ..record.audit import entries
    from ..service.control import state_dir_of

    for entry in entries(state_dir_of(config)):
        change = " -> ".join(_side(entry[side]) for side in ("before", "after") if isinstance(entry[side], str | dict))
        text = "  ".join(filter(None, (entry["at"], entry["who"], entry["action"], change, entry["detail"])))
        typer.echo(json.dumps(entry) if as_json else "".join(filter(str.isprintable, text)))


def product_name(text: str) -> str:
    if not text.isprintable() or text.startswith(".") or not 0 < len(text) <= 128 or {"/", "\\"} & set(text):
        raise InputError(f"{text!r} cannot be a product's name, which is also its file's")
    return text


def _side(value: Any) -> str:
    is_recipe = isinstance(value, dict)
    return f"{value['name']} {value['sha'][:12]} (threshold {_thresholds(value)})" if is_recipe else str(value)


def _thresholds(recipe: dict[str, Any]) -> str:
    return ", ".join(f"{threshold:.3g}" for threshold in recipe["thresholds"])
