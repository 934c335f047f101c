"""The evaluate command."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from depthgate.models.errors import InputError

from .found import say_found
from .inspect import RuntimeName

if TYPE_CHECKING:
    from depthgate.calibration.datasets import Case
    from depthgate.calibration.evaluate import Evaluation
    from depthgate.models.recipe import Recipe

app = typer.Typer()

RECIPE_HELP = "A recipe; or a folder of <category>.recipe, where those that are missing are calibrated first."
DATA_HELP = "A tree with test/, a root of such trees, or a folder or recording of good parts."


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
    from depthgate.calibration.methods.table import own_data_tested_by
    from depthgate.calibration.report import check_report_path, write_evaluation_report
    from depthgate.calibration.report.table import category_rows, kind_rows, mean_in_words, plain_words, with_mean
    from depthgate.models.inspector import Inspector
    from depthgate.models.recipe import Recipe

    from ..cameras.files import cases_found

    options = {name: value for name, value in (("size", size), ("shots", shots)) if value is not None}
    if options and recipe.is_file():
        raise InputError(f"{recipe}: is calibrated already; --size and --shots are for a folder of recipes")
    if report:
        check_report_path(report)

    own_data = own_data_tested_by(Recipe.without_weights(recipe), data) if recipe.is_file() else None
    if own_data:
        if report:
            raise InputError("--report is for checks that draw a map; this data tests a method that has only figures")
        say_found(own_data.found(data, "test"), as_json)
        figures = own_data.evaluate(Inspector.open(recipe, runtime), data)
        print_figures(figures.to_dict(), figures.in_words(), as_json)
        return

    folders = categories(data)
    for folder in folders or [data]:
        say_found(cases_found(folder), as_json)
    if folders or recipe.is_dir():
        evaluations = _evaluate_each(recipe, folders or [data], options, runtime)
        lines = [*mean_in_words(evaluations), *aligned(category_rows(evaluations))]
        print_figures(with_mean(evaluations), lines, as_json)
    else:
        evaluation = _evaluate(Recipe.read(recipe), _cases(data), runtime)
        evaluations = {data.resolve().name: evaluation}
        table = aligned(kind_rows(evaluation)) if evaluation.bad else []
        print_figures(evaluation.to_dict(), [*plain_words(evaluation), *table], as_json)
    if report:
        write_evaluation_report(evaluations, report)


def print_figures(figures: dict[str, Any], lines: list[str], as_json: bool) -> None:
    typer.echo(json.dumps(figures, allow_nan=False) if as_json else "\n".join(lines))


def _evaluate_each(
    recipes: Path, folders: list[Path], options: dict[str, Any], runtime: str
) -> dict[str, "Evaluation"]:
    from depthgate.calibration.categories import kept_recipe, new_recipe, recipe_path

    from ..cameras.files import samples_found

    # Whatever can be refused is refused before the first calibration, which takes minutes.
    paths = {folder: recipe_path(recipes, folder) for folder in folders}
    cases = {folder: _cases(folder) for folder in folders}
    kept = {folder: kept_recipe(paths[folder], options) for folder in folders}
    evaluations = {}
    for folder in folders:
        recipe = kept[folder]
        if recipe is None:
            typer.echo(f"Calibrating {typer.format_filename(paths[folder])}", err=True)
            say_found(samples_found(folder), to_stderr=True)
            recipe = new_recipe(paths[folder], folder, options)
        evaluations[folder.absolute().name] = _evaluate(recipe, cases[folder], runtime)
    return evaluations


def _evaluate(recipe: "Recipe", cases: Iterable["Case"], runtime: str) -> "Evaluation":
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import track

    from depthgate.calibration.evaluate import evaluate as measure
    from depthgate.models.inspector import Inspector

    if sys.stderr.isatty():
        cases = track(cases, escape(recipe.name), console=Console(stderr=True), transient=True)
    return measure(Inspector(recipe, runtime).without_label(), cases)


def _cases(data: Path) -> Iterable["Case"]:
    from depthgate.calibration.datasets import Case, read_cases

    from ..cameras import frames_of

    return read_cases(data) if data.is_dir() else map(Case, frames_of(data))


def aligned(rows: list[list[str]]) -> list[str]:
    """A table as lines, with its first column aligned left and the others right."""
    if not rows:
        return []
    rows = [[typer.format_filename(cell) for cell in row] for row in rows]
    first_width, *widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join([name.ljust(first_width), *map(str.rjust, cells, widths)]) for name, *cells in rows]
