"""What a recipe must pass before it serves. Each check raises InputError."""

from depthgate.calibration.revision.compare import compare, verdict_on
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.inspector import Inspector
from depthgate.models.recipe import Recipe
from depthgate.models.verdict import Verdict

from ..cameras.made_for import other_camera, settings_for
from ..config import StationFile
from ..config.camera import CameraSettings
from ..inspection.modes import check_mode
from ..record.marks import kept_set

MAX_NAMED_ESCAPES = 5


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


def check_known_bad_parts(config: StationFile, old: Recipe, new: Inspector) -> None:
    """The new recipe stops every kept bad part that the old one stops."""
    if old.sha == new.recipe.sha:
        return
    products = sorted({old.name, new.recipe.name})  # a revision may come under another file name
    bad_parts = [known for product in products for known in kept_set(config.state_dir, product, "bad")]
    not_rejected = [known for known in bad_parts if verdict_on(known, known.frames[0], new) is not Verdict.REJECT]
    if not not_rejected:
        return
    # The old recipe is loaded again, because the inspector that serves belongs to the worker's thread.
    if escapes := compare(Inspector(old, config.runtime), new, not_rejected).escapes:
        raise InputError(escapes_in_words(escapes))


def escapes_in_words(escapes: list[str]) -> str:
    names = escapes[:MAX_NAMED_ESCAPES]
    if len(escapes) > MAX_NAMED_ESCAPES:
        names.append("...")
    parts = "1 known bad part" if len(escapes) == 1 else f"{len(escapes)} known bad parts"
    remedy = "--allow-escapes activates it anyway"
    return f"it lets through {parts} that the recipe in use stops ({', '.join(names)}); {remedy}"
