"""What a recipe must pass before it serves."""

from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from depthgate.calibration.revision.compare import Comparison, Known, compare, replay
from depthgate.calibration.revision.same_weights import is_only_stricter
from depthgate.calibration.revision.tolerances import laxer_tolerances
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.inspector import Inspector
from depthgate.models.recipe import Recipe
from depthgate.models.runtimes.child import call_in_child
from depthgate.models.taught import Taught

from ..cameras.made_for import other_camera, settings_for
from ..config import StationFile
from ..config.camera import CameraSettings
from ..inspection.modes import check_mode
from ..record.marks import kept_set
from .good_frames import unconfirmed
from .store import RecipeStore


def check_station_file(config: StationFile, recipe: Recipe) -> None:
    """The recipe suits the trigger mode, and the camera section does not contradict it."""
    check_mode(config.trigger.mode, recipe)
    settings_for(config.camera, recipe)


def check_frame(recipe: Recipe, settings: CameraSettings, frame: Frame, frame_settings: CameraSettings) -> None:
    """The recipe fits a frame that the camera gave with `frame_settings`, as far as `settings` will give the same."""
    same_camera = (settings.source, settings.serial) == (frame_settings.source, frame_settings.serial)
    same_size = (settings.width, settings.height) == (frame_settings.width, frame_settings.height)
    same_view = same_camera and same_size and settings.simulated == frame_settings.simulated
    why = other_camera(recipe, frame) if same_camera else None
    if why is None and same_view:
        why = recipe.mismatch(frame)
    if why:
        raise InputError(f"{recipe.name}: {why}")


def why_blinder(
    config: StationFile, old: Recipe, new: Recipe, frame: Frame | None, with_made_marks: bool = True
) -> str | None:
    """What the new recipe lets through that the old one stops, if anything. `frame` is the camera's latest."""
    store = RecipeStore(config)
    lost_in_trial = store.trial(old, new) if with_made_marks else ""
    needs_trial = lost_in_trial is None
    if old.sha == new.sha or not (needs_trial or _known_bad_parts(config, old, new)):
        return lost_in_trial or None
    if is_only_stricter(old, new) and not laxer_tolerances(old, new):
        return None
    try:  # in a child, whose low priority keeps a hundred inspections from delaying the line's
        arguments = config, store.keep_copy(old) or old, store.keep_copy(new) or new, frame, needs_trial
        found = call_in_child(_compare, *arguments).decode()
    except RuntimeError as error:
        return f"it could not be compared with the recipe in use: {error}"
    return "; ".join(filter(None, (found, lost_in_trial))) or None


def refusal_for(blinder: str) -> str:
    return f"{blinder}; --allow-escapes activates it anyway"


def _compare(
    config: StationFile, old: Path | Recipe, new: Path | Recipe, frame: Frame | None, needs_trial: bool
) -> bytes:
    in_use, candidate = (Inspector(_with_frames_at_hand(recipe), config.runtime) for recipe in (old, new))
    bad_parts = _known_bad_parts(config, in_use.recipe, candidate.recipe)
    if needs_trial:
        good_frames = chain([frame] if frame else [], unconfirmed(config.state_dir, in_use.recipe.name))
        comparison = compare(in_use, candidate, bad_parts, good_frames)
        RecipeStore(config).save_trial(in_use.recipe, candidate.recipe, replace(comparison, parts=()))
    else:
        comparison = Comparison(replay(in_use, candidate, bad_parts))
    return (comparison.why_blinder() or "").encode()


def _with_frames_at_hand(recipe: Path | Recipe) -> Recipe:
    """Without a copy in the store, its file may have been replaced, and its taught frames with it."""
    if isinstance(recipe, Path):
        return Recipe.read(recipe)
    with suppress(InputError):
        if Recipe.peek(recipe.path)["sha"] == recipe.sha:
            return recipe
    return replace(recipe, taught=Taught())


def _known_bad_parts(config: StationFile, old: Recipe, new: Recipe) -> list[Known]:
    products = sorted({old.name, new.name})  # a revision may come under another file name
    return [known for product in products for known in kept_set(config.state_dir, product, "bad")]
