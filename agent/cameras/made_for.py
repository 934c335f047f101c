"""The camera settings that travel from the station file to a capture, into its recipe, and back to the camera."""

from dataclasses import asdict, fields
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from depthgate.models.errors import InputError, causes
from depthgate.models.frame import Frame
from depthgate.models.recipe import MadeFor, Recipe

from ..config.camera import CameraSettings

FILE = "made_for.json"  # at the top of a capture
KEYS = tuple(field.name for field in fields(MadeFor) if field.name != "serial")
MADE_FOR = TypeAdapter(MadeFor)
LIVE = "RealSense "  # how a live frame's origin starts; its serial number follows


def made_for(settings: CameraSettings, frame: Frame) -> MadeFor | None:
    """None for a replay or a simulation, whose settings are unknown."""
    if not settings.live:
        return None
    return MadeFor(frame.origin.removeprefix(LIVE), **{key: getattr(settings, key) for key in KEYS})


def read_made_for(capture: Path) -> MadeFor | None:
    try:
        return MADE_FOR.validate_json((capture / FILE).read_bytes()) if (capture / FILE).is_file() else None
    except ValidationError as error:
        raise InputError(f"{capture / FILE}: {causes(error)}") from None


def require_same_camera(captured: MadeFor | None, recipe: Recipe) -> None:
    if None not in (captured, recipe.camera) and captured != recipe.camera:
        raise InputError(f"the camera or its settings are not those of {recipe.name}; use `recalibrate --bind` first")


def filled_in(settings: CameraSettings, recipe: Recipe) -> CameraSettings:
    """The station file's settings, and the recipe's wherever it gives none."""
    if not settings.live:
        return settings
    unset = {key: value for key, value in _of(recipe).items() if getattr(settings, key) is None}
    return settings.model_copy(update=unset)


def settings_for(settings: CameraSettings, recipe: Recipe) -> CameraSettings:
    """What to open the camera with. Refuses a station file that contradicts the recipe."""
    filled = filled_in(settings, recipe)
    for key, wanted in _of(recipe).items() if settings.live else ():
        if getattr(filled, key) != wanted:
            made = "the camera's default" if wanted is None else f"{wanted:g}"
            cure = "take it out of the station file, or run `depthgate recalibrate` with the station stopped"
            raise InputError(
                f"camera.{key}: is {getattr(filled, key):g}, but {recipe.name} was made for {made}; {cure}"
            )
    return filled


def other_camera(recipe: Recipe, frame: Frame) -> str | None:
    """Why a live frame is not from the very camera that the recipe knows."""
    serial = frame.origin.startswith(LIVE) and recipe.camera and recipe.camera.serial
    if not serial or frame.origin == LIVE + serial:
        return None
    return f"this is {frame.origin}, but {recipe.name} was made for {serial}; run `depthgate recalibrate --bind`"


def _of(recipe: Recipe) -> dict[str, float | None]:
    known = {key: value for key, value in asdict(recipe.camera).items() if key in KEYS} if recipe.camera else {}
    return dict(zip(("width", "height"), recipe.view.size, strict=True)) | known if recipe.checks else known
