"""Clips in, recipe out."""

from pathlib import Path
from typing import TYPE_CHECKING

from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.methods.stead.check import Settings
from depthgate.models.recipe import Recipe

from ...datasets.anomalies import NAME
from ...datasets.clips import Clip, read_clips
from ...join import made_now, recipe_with
from ...options import Options
from ...progress import Progress, silent
from .plan import check_options, plain_view, settings_of_files, settings_of_frames

if TYPE_CHECKING:
    from ...outcome import Calibration


def calibrate_watch(
    root: Path, options: Options, progress: Progress = silent, base: Recipe | None = None
) -> "Calibration":
    """A recipe that only watches, or `base` with this watch. What can be refused is refused before torch loads."""
    check_options(options, base)
    clips, notes = read_clips(root, "train", options.features == "files")
    if not any(clip.events or clip.somewhere for clip in clips):
        raise InputError(f"{root}: no clip of train/ is marked as anomalous; name some in {NAME}")
    if all(clip.somewhere for clip in clips):
        raise InputError(f"{root}: every clip of train/ is anomalous as a whole; add some of normal running")
    settings, frame = _settings(clips, options, base)

    from ...outcome import Calibration
    from .fit import fit_watch

    spec, frames, findings = fit_watch(clips, settings, options, progress)
    summary = (*_described(settings, clips, frames), *notes, *findings)
    view = base.view if base and base.checks else plain_view(settings)
    recipe = recipe_with(spec, view, made_now(options, frames, 0, summary), base)
    return Calibration(recipe, frame, (), ())


def _settings(clips: list[Clip], options: Options, base: Recipe | None) -> tuple[Settings, Frame]:
    if options.features == "files":
        return settings_of_files(options, clips[0].features().shape), Frame(None, origin=str(clips[0].path))
    rates = sorted(clip.fps(options.fps) for clip in clips)
    if (frame := next(clips[0].frames(), None)) is None:
        raise InputError(f"{clips[0].path}: holds no frames")
    return settings_of_frames(options, frame, rates[(len(rates) - 1) // 2], base), frame


def _described(settings: Settings, clips: list[Clip], frames: int) -> list[str]:
    events, wholes = sum(len(clip.events) for clip in clips), sum(clip.somewhere for clip in clips)
    without = f" without {' or '.join(settings.without)}" if settings.without else ""
    marked = f"Marked events: {events}. Clips marked as a whole: {wholes}."
    lines = [f"STEAD {settings.size.title()}{without} learned from {len(clips)} clips. {marked}"]
    if settings.features == "files":
        return [*lines, "It reads feature files, so it is for `depthgate evaluate` and cannot run on a station."]
    window = settings.steps * settings.stride
    pixels = "{}x{} pixels".format(*settings.picture) + " of depth" * bool(settings.depth_mm)
    return [
        *lines,
        f"They have {frames} frames at {settings.fps:.4g} a second.",
        f"{settings.encoder or 'X3D-L'} sees one in {settings.stride}, at {pixels}.",
        f"A score covers {window} frames, or {window / settings.fps:.2g} s.",
    ]
