"""Calibrating a watch from clips. Bad input is refused here, before torch loads."""

from dataclasses import replace
from pathlib import Path

from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.methods.stead.check import Settings
from depthgate.models.recipe import Recipe

from ...datasets.listing import Lazy, mapped
from ...join import made_now, recipe_with
from ...options import Options
from ...outcome import Calibration
from ...progress import Progress, silent
from ...view.pictures import PictureFormat
from .anomalies import TABLE_NAME
from .clips import Clip, read_clips
from .plan import plain_view, settings_of_files, settings_of_frames


def calibrate_watch(
    root: Path, options: Options, progress: Progress = silent, base: Recipe | None = None
) -> Calibration:
    """A recipe that only watches, or `base` with this watch. The calibration's frame is what the watch sees."""
    of_features = options.features == "files"
    if of_features and base:
        raise InputError("feature files take no --add-to")
    clips, notes = read_clips(root, "train", of_features)
    if not any(clip.events or clip.marked_whole for clip in clips):
        raise InputError(f"{root}: no clip of train/ is marked as anomalous; name some in {TABLE_NAME}")
    if all(clip.marked_whole for clip in clips):
        raise InputError(f"{root}: every clip of train/ is anomalous as a whole; add some of normal running")
    settings, shown = _settings_and_picture(clips, options, base)

    from .fit import fit_watch

    spec, frames, expectations = fit_watch(clips, settings, options, progress)
    summary = (*_described(settings, clips, frames), *notes, *expectations)
    view = base.view if base and base.checks else plain_view(settings)
    recipe = recipe_with(spec, view, made_now(options, frames, 0, summary), base)
    return Calibration(recipe, shown, crops=(), left_out=())


def _settings_and_picture(clips: list[Clip], options: Options, base: Recipe | None) -> tuple[Settings, Frame]:
    """The settings, and the first frame as the watch sees it. Feature files have no picture."""
    first = clips[0]
    if options.features == "files":
        return settings_of_files(options, first.features().shape), Frame(None, origin=str(first.path))
    rates = sorted(clip.fps(options.fps) for clip in clips)
    median_fps = rates[(len(rates) - 1) // 2]
    frame = next(first.frames(), None)
    if frame is None:
        raise InputError(f"{first.path}: holds no frames")
    colour_bits = PictureFormat.of([frame], _first_frames(clips), options.colour_bits).colour_bits
    settings = replace(settings_of_frames(options, frame, median_fps, base), colour_bits=colour_bits)
    return settings, Frame(settings.picture_of(settings.seen(frame)), origin=frame.origin)


def _first_frames(clips: list[Clip]) -> Lazy[Frame]:
    return mapped(lambda clip: next(clip.frames(), Frame(None)), clips)


def _described(settings: Settings, clips: list[Clip], frames: int) -> list[str]:
    events = sum(len(clip.events) for clip in clips)
    whole_clips = sum(clip.marked_whole for clip in clips)
    without = f" without {' or '.join(settings.without)}" if settings.without else ""
    marked = f"Marked events: {events}. Clips marked as a whole: {whole_clips}."
    learned = f"STEAD {settings.size.title()}{without} learned from {len(clips)} clips. {marked}"
    if settings.features == "files":
        return [learned, "It reads feature files, so it is for `depthgate evaluate` and cannot run on a station."]
    width, height = settings.picture
    pixels = "pixels of depth" if settings.depth_mm else "pixels"
    window = settings.steps * settings.stride
    return [
        learned,
        f"They have {frames} frames at {settings.fps:.4g} a second.",
        f"{settings.encoder or 'X3D-L'} sees one in {settings.stride}, at {width}x{height} {pixels}.",
        f"A score covers {window} frames, or {window / settings.fps:.2g} s.",
    ]
