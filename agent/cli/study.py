"""The study command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from depthgate.calibration.options import Options
from depthgate.calibration.progress import Progress
from depthgate.models.errors import InputError

from .bars import progress_bars
from .calibrate import BOX, box, comma_separated
from .evaluate import aligned, print_figures
from .found import say_found

if TYPE_CHECKING:
    from collections.abc import Sequence

    from depthgate.calibration.samples import Case, Samples

app = typer.Typer()


@app.command()
def study(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A tree with train/ and test/, or a root of such.")],
    method: Annotated[str, typer.Option(help="crossmodal or cfm.")] = "crossmodal",
    only: Annotated[
        list[str] | None, typer.Option(help="fusion, mapping, sizes or shots. [default: all]", metavar="STUDY")
    ] = None,
    size: Annotated[str, typer.Option(help="For every study but that of the sizes.")] = "small",
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object.")] = False,
    pictures: Annotated[
        Path | None,
        typer.Option(help="Draw the features of a part of each kind, before and after mapping.", metavar="DIR"),
    ] = None,
    roi: Annotated[str | None, typer.Option(help="Look only here, in pixels.", metavar=BOX)] = None,
    scene: Annotated[str | None, typer.Option(help="belt, fixture or surface. [default: by the frames]")] = None,
    resolution: Annotated[int | None, typer.Option(help="Pixels along the crop. [default: by the part]")] = None,
    encoder: Annotated[str | None, typer.Option(help="cfm: a timm ViT's name.")] = None,
    weights: Annotated[Path | None, typer.Option(help="cfm: Point-MAE's pretrain.pth.")] = None,
    epochs: Annotated[int | None, typer.Option(help="cfm: how long to train.")] = None,
) -> None:
    """Run the CFM paper's studies on a data set, and print their tables."""
    from depthgate.calibration.datasets import categories
    from depthgate.calibration.studies.plan import STUDIES, check_studies

    studies = comma_separated(only or STUDIES)
    options = Options(
        size=size,
        method=method,
        roi=box("--roi", roi) if roi else None,
        scene=scene,
        resolution=resolution,
        encoder=encoder,
        weights=str(weights) if weights else None,
        epochs=epochs,
    )
    check_studies(options, studies)
    by_category = {folder.name: folder for folder in categories(data)}
    folders = by_category or {"": data}
    sets = {name: _read(folder, as_json) for name, folder in folders.items()}
    if pictures:
        pictures.mkdir(parents=True, exist_ok=True)

    from depthgate.calibration.studies.run import study as run
    from depthgate.calibration.studies.tables import tables, with_mean

    each: dict[str, dict[str, Any]] = {}
    with progress_bars() as progress:
        for name, (samples, cases) in sets.items():
            picture_folder = pictures / name if pictures else None
            each[name] = run(samples, cases, options, studies, picture_folder, _prefixed(progress, name))
    figures = with_mean(each) if by_category else each[""]
    lines = [line for title, rows in tables(figures) for line in (title, *aligned(rows), "")]
    print_figures(figures, lines[:-1], as_json)


def _read(tree: Path, as_json: bool) -> tuple["Samples", "Sequence[Case]"]:
    from depthgate.calibration.datasets import read_cases, read_samples
    from depthgate.calibration.datasets.listing import subfolder
    from depthgate.calibration.datasets.names import TEST_NAMES

    from ..cameras.files import cases_found, samples_found

    samples = read_samples(tree)
    if not subfolder(tree, *TEST_NAMES):
        raise InputError(f"{tree}: a study needs test/good/ and test/<kind>/ to measure on")
    say_found([*samples_found(tree), *cases_found(tree)], as_json)
    return samples, read_cases(tree)


def _prefixed(progress: Progress, category: str) -> Progress:
    if not category:
        return progress
    return lambda stage, done, total: progress(f"{category}: {stage}", done, total)
