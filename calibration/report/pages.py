"""Fills the templates."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.methods.measure.shapes import lines_on_crop
from depthgate.models.verdict import Finding
from depthgate.models.view import View

from ..evaluate import Evaluation, ranks
from . import charts, pictures, scene, table

if TYPE_CHECKING:
    from ..outcome import Calibration

IN_TEMPLATES = (
    *(charts.histogram, charts.polyline, ranks),
    *(pictures.close_ups, pictures.map_scale),
    *(scene.scene_pictures, scene.crop_corners, scene.crop_pictures, lines_on_crop, scene.view_facts),
    *(table.area, table.percent, table.kind_rows, table.category_rows),
)


def check_report_path(path: Path) -> None:
    """Call it before the work starts. A slip of the arguments must not cost a recipe or a frame."""
    if path.is_file() and path.stat().st_size and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: exists and is not an .html file, so a report will not replace it")
    path.parent.mkdir(parents=True, exist_ok=True)


def write_evaluation_report(evaluations: Mapping[str, Evaluation], path: Path) -> None:
    """One evaluation or many, by the name of their data."""
    subject = next(iter(evaluations)) if len(evaluations) == 1 else f"{len(evaluations)} categories"
    write_page("evaluation.html", path, title=f"Evaluation of {subject}", evaluations=evaluations)


def write_calibration_report(calibration: "Calibration", path: Path) -> None:
    """The belt, region and crop that were found, the good parts' scores, and the parts that were left out."""
    if calibration.crops or not calibration.recipe.watches:
        return write_page("calibration.html", path, title="Calibration", calibration=calibration)
    seen = calibration.frame.colour
    picture = None if seen is None else pictures.inline(seen, 520)
    return write_page("watch.html", path, title="Calibration of a watch", calibration=calibration, picture=picture)


def write_left_out_report(view: View, parts: Iterable[tuple[str, Frame, Finding | None]], path: Path) -> None:
    """Each with why it was left out of a lot, and what the recipe in use found on it."""
    shown = [
        (why, frame.origin, pictures.close_ups(view, frame, [finding] if finding else []))
        for why, frame, finding in parts
        if not view.mismatch(frame)
    ]
    write_page("left_out.html", path, title="Parts that were left out", shown=shown)


def write_page(template: str, path: Path, **facts: Any) -> None:
    check_report_path(path)
    loader = FileSystemLoader(Path(__file__).parent / "templates")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    pages.globals |= {function.__name__: function for function in IN_TEMPLATES} | {"infinity": math.inf}
    # A file's name may hold bytes that are not text.
    path.write_text(pages.get_template(template).render(facts), encoding="utf-8", errors="replace")
