"""The evaluate command."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Protocol

import typer

from depthgate.models.errors import InputError

from .inspect import RuntimeName

if TYPE_CHECKING:
    from depthgate.calibration.datasets import Case
    from depthgate.calibration.evaluate import Evaluation
    from depthgate.models.recipe import Recipe

app = typer.Typer()

RECIPE_HELP = "A recipe; or a folder of <category>.recipe, where those that are missing are calibrated first."
DATA_HELP = "A tree with test/, a root of such trees, or a folder or recording of good parts."


class Figures(Protocol):
    def to_dict(self) -> dict[str, Any]: ...
    def in_words(self) -> list[str]: ...


@app.command()
def evaluate(
    recipe: Annotated[Path, typer.Argument(metavar="RECIPE", help=RECIPE_HELP)],
    data: Annotated[Path, typer.Argument(metavar="DATA", help=DATA_HELP)],
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object.")] = False,
    report: Annotated[Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write an HTML page.")] = None,
    runtime: RuntimeName = "auto",
    size: Annotated[str | None, typer.Option(help="For a folder of recipes: tiny, small, medium or full.")] = None,
    shots: Annotated[int | None, typer.Option(help="For a folder of recipes: good parts to use.")] = None,
) -> None:
    """Measure how many bad parts escape and how many good ones are stopped."""
    from depthgate.calibration.datasets import categories
    from depthgate.calibration.report import check_report_path, write_evaluation_report
    from depthgate.calibration.report.table import category_rows, kind_rows, plain_words, with_mean
    from depthgate.models.recipe import Recipe

    options = {name: value for name, value in (("size", size), ("shots", shots)) if value is not None}
    if options and recipe.is_file():
        raise InputError(f"{recipe}: is calibrated already; --size and --shots are for a folder of recipes")
    if report:
        check_report_path(report)
    if other := recipe.is_file() and _evaluate_other(recipe, data, runtime, report):
        typer.echo(json.dumps(other.to_dict(), allow_nan=False) if as_json else "\n".join(other.in_words()))
        return
    if folders := categories(data) or ([data] if recipe.is_dir() else []):
        evaluations = _evaluate_each(recipe, folders, options, runtime)
        figures, rows, lines = with_mean(evaluations), category_rows(evaluations), []
    else:
        one = _evaluate(Recipe.read(recipe), _cases(data), runtime)
        evaluations = {data.resolve().name: one}
        figures, rows, lines = one.to_dict(), kind_rows(one) if one.bad else [], plain_words(one)
    typer.echo(json.dumps(figures, allow_nan=False) if as_json else "\n".join([*aligned(rows), *lines]))
    if report:
        write_evaluation_report(evaluations, report)


def _evaluate_other(path: Path, data: Path, runtime: str, report: Path | None) -> Figures | None:
    """A watch on clips, or a label check on folders by label. None when DATA is of good and bad parts."""
    from depthgate.calibration.datasets.anomalies import NAME
    from depthgate.calibration.datasets.clips import ANOMALOUS
    from depthgate.calibration.datasets.frames import CHANNELS
    from depthgate.calibration.datasets.listing import subfolder, subfolders
    from depthgate.calibration.datasets.trees import GOOD_NAMES
    from depthgate.models.inspector import Inspector
    from depthgate.models.recipe import Recipe

    held = Recipe.without_weights(path)
    tests = (subfolder(data, "test") or data) if data.is_dir() else None
    of_parts = not (tests and subfolders(tests)) or subfolder(tests, *GOOD_NAMES, *CHANNELS)
    marked = tests and (subfolder(tests, *ANOMALOUS) or any(one.name.lower() == NAME for one in data.iterdir()))
    of_clips = held.watches and (marked or not held.checks)
    if not (of_clips or (held.needs_label and not (of_parts and len(held.checks) > 1))):
        return None
    if report:
        raise InputError("--report is for checks that draw a map; label and stead have only their figures")
    if of_clips:
        from depthgate.calibration.methods.stead import evaluate_watch

        return evaluate_watch(Inspector.open(path, runtime), data)
    from depthgate.calibration.methods.label import evaluate_labels

    return evaluate_labels(Inspector.open(path, runtime), data)


def _evaluate_each(
    recipes: Path, folders: list[Path], options: dict[str, Any], runtime: str
) -> dict[str, "Evaluation"]:
    from depthgate.calibration.categories import kept_recipe, new_recipe, recipe_path

    # Whatever can be refused is refused before the first calibration, which takes minutes.
    paths = {folder: recipe_path(recipes, folder) for folder in folders}
    cases = {folder: _cases(folder) for folder in folders}
    kept = {folder: kept_recipe(paths[folder], options) for folder in folders}
    evaluations = {}
    for folder in folders:
        if (recipe := kept[folder]) is None:
            typer.echo(f"Calibrating {typer.format_filename(paths[folder])}", err=True)
            recipe = new_recipe(paths[folder], folder, options)
        evaluations[folder.absolute().name] = _evaluate(recipe, cases[folder], runtime)
    return evaluations


def _evaluate(recipe: "Recipe", cases: Iterable["Case"], runtime: str) -> "Evaluation":
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import track

    from depthgate.calibration.evaluate import evaluate as measure
    from depthgate.models.inspector import Inspector

    shown = track(cases, escape(recipe.name), console=Console(stderr=True), transient=True)
    return measure(Inspector(recipe, runtime).without_label(), shown if sys.stderr.isatty() else cases)


def _cases(data: Path) -> Iterable["Case"]:
    from depthgate.calibration.datasets import Case, read_cases

    from ..cameras import frames_of

    return read_cases(data) if data.is_dir() else map(Case, frames_of(data))


def aligned(rows: list[list[str]]) -> list[str]:
    rows = [[typer.format_filename(cell) for cell in row] for row in rows]
    first, *widths = [max(map(len, column)) for column in zip(*rows, strict=True)] or [0]
    return ["  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows]
