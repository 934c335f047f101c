"""The work behind the guide's steps. Each runs as a `Job`, and takes its frames as the command line would."""

import json
from pathlib import Path
from typing import Any

from depthgate.calibration.report.scene import crop_pictures, scene_pictures
from depthgate.calibration.taught import frame_of
from depthgate.models.inspector import Inspector
from depthgate.models.recipe import Recipe
from depthgate.models.verdict import Finding

from ...config import StationFile
from ...recipes import priority
from ...recipes.capture import CaptureOptions, KeptPart, capture, frames_from
from ...recipes.capture_folders import delete_old_captures
from ...recipes.checks import check_station_file
from ...recipes.job import Reporter
from ...recipes.lots import Lot
from ...recipes.picker import Picker, SceneHints
from ...recipes.recalibration import Recalibration
from ...service.client import StationClient
from ...tracking.track import Sighting
from ..pictures import close_up, thumbnail
from .plan import Plan

WAIT_S = 3600.0  # for the next part; a person ends the step sooner
MAX_TRIED = 50  # parts


def capture_parts(reporter: Reporter, config: StationFile, plan: Plan, folder: Path) -> bytes:
    """Each part is an item, with its frame's `name`, a `picture`, its `warnings` and its `neighbours`."""

    def on_part(kept: KeptPart) -> None:
        picture = close_up(*kept.sighting)
        reporter.add({"name": kept.name, "picture": picture, "warnings": kept.warnings, "neighbours": kept.neighbours})
        reporter.tell(not_kept=None)

    old = Recipe.read(plan.old_file) if plan.old_file else None
    options = CaptureOptions(
        SceneHints.of(config, old, plan.changes),
        plan.parts,
        WAIT_S,
        say=lambda text: None,
        ask=(lambda prompt: None) if plan.shows_empty else None,  # the page has asked already
        on_empty=lambda: reporter.tell(wants_parts=True),
        on_part=on_part,
        on_refusal=lambda why: reporter.tell(not_kept=why),
        is_enough=reporter.finishing.is_set,
    )
    with StationClient(config).camera(old) as (camera, settings):
        capture(camera, settings, folder, options)
    delete_old_captures(config.state_dir, plan.product)
    return b""


def make_recipe(reporter: Reporter, config: StationFile, plan: Plan, folder: Path | None) -> bytes:
    """From a capture, or without one from the parts that are marked good. Returns the review, as JSON."""
    if plan.beside_line:
        priority.lower_to_idle(config.camera)
    old = Recipe.read(plan.old_file) if plan.old_file else None
    if folder:
        lot = Lot.in_folder(folder)
    else:
        assert old
        lot = Lot.marked(config.state_dir, old)
    recalibration = Recalibration(config, plan.product, old, plan.job, plan.who, plan.changes, reporter.progress)
    screening = recalibration.screen(lot)
    new, comparison = recalibration.make(lot, screening)
    check_station_file(config, new)
    review = {
        "sha": new.sha,
        "summary": [*new.made.summary, *screening.in_words()],
        "thresholds": [recipe.checks[0].threshold for recipe in (old, new) if recipe],
        "marks": new.checks[0].marks,
        "unit": "mm" if new.view.uses_depth else "pixels",
        "comparison": comparison.counts(),
        "blinder": comparison.why_blinder(),
        "pictures": _what_was_found(new) if old is None else {},
    }
    return json.dumps(review).encode()


def try_parts(reporter: Reporter, config: StationFile, path: Path) -> bytes:
    """Each part is an item with this recipe's verdict, which goes nowhere else."""
    inspector = Inspector.open(path, config.runtime)
    recipe = inspector.recipe
    options = CaptureOptions(SceneHints.of(config, recipe, {}), wait_s=WAIT_S, say=lambda text: None)
    picker = Picker(options.hints, [])
    tried = 0
    with StationClient(config).camera(recipe) as (camera, _):
        reporter.tell(wants_parts=True)
        for frame, dropped in frames_from(camera, options):
            for pick in picker.add_frame(frame, dropped):
                if isinstance(pick, str):
                    reporter.tell(not_kept=pick)
                else:
                    reporter.add(_judged(inspector, pick))
                    reporter.tell(not_kept=None)
                    tried += 1
            if tried >= MAX_TRIED or picker.exhausted:
                break
    return b""


def _what_was_found(recipe: Recipe) -> dict[str, str]:
    """Pictures, by their captions: what counts as belt, and what is inspected of a part."""
    view = recipe.view
    frame = frame_of(recipe, recipe.taught.frames[0])
    part = next(part for part in view.detect(frame).parts if part.whole)
    pictures = {f"Inspected: {kind}": uri for kind, uri in crop_pictures(view, view.crop(frame, part)).items()}
    belt = scene_pictures(view, frame).get("Belt")
    return pictures | {"Green is belt": belt} if belt else pictures


def _judged(inspector: Inspector, sighting: Sighting) -> dict[str, Any]:
    view = inspector.recipe.view
    frame = view.conformed(sighting.frame)
    findings = inspector.inspect(frame) if view.scene.fixed_places else inspector.judge(frame, [sighting.part])
    finding = max(findings, key=_badness)
    worst = finding.worst
    pictures = thumbnail(frame, view, finding.map, worst.threshold) if finding.map and worst else None
    return {
        "verdict": finding.verdict.name.lower(),
        "reason": finding.reason.name.lower(),
        "ratio": worst and round(float(worst.share), 2),
        "pictures": pictures or {"colour": close_up(*sighting), "outlines": []},
    }


def _badness(finding: Finding) -> tuple[int, float]:
    return finding.verdict, finding.worst.share if finding.worst else 0
