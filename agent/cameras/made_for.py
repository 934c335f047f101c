"""The camera settings that travel from the station file to a capture, into its recipe, and back to the camera."""

from dataclasses import fields
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from depthgate.models.errors import InputError, causes
from depthgate.models.frame import Frame
from depthgate.models.recipe import MadeFor, Recipe

from ..config.camera import CameraSettings

FILE = "made_for.json"  # at the top of a capture
KEYS = tuple(field.name for field in fields(MadeFor) if field.name != "serial")
MADE_FOR = TypeAdapter(MadeFor)


def write_made_for(capture: Path, settings: CameraSettings, frame: Frame) -> None:
    """Note which camera took a capture. Nothing is known of the camera behind a replay or a simulation."""
    if settings.live:
        camera = MadeFor(frame.camera_serial, **{key: getattr(settings, key) for key in KEYS})
        (capture / FILE).write_bytes(MADE_FOR.dump_json(camera, indent=1))


def read_made_for(capture: Path) -> MadeFor | None:
    file = capture / FILE
    if not file.is_file():
        return None
    try:
        return MADE_FOR.validate_json(file.read_bytes())
    except ValidationError as error:
        raise InputError(f"{file}: {causes(error)}") from None


def require_same_camera(captured: MadeFor | None, recipe: Recipe) -> None:
    if captured and recipe.camera and captured != recipe.camera:
        raise InputError(f"the camera or its settings are not those of {recipe.name}; use `recalibrate --bind` first")


def filled_in(settings: CameraSettings, recipe: Recipe) -> CameraSettings:
    """The station file's settings, with the recipe's wherever the file gives none."""
    required = _required_settings(settings, recipe)
    unset = {key: value for key, value in required.items() if getattr(settings, key) is None}
    return settings.model_copy(update=unset)


def settings_for(settings: CameraSettings, recipe: Recipe) -> CameraSettings:
    """What to open the camera with. Refuses a station file that contradicts the recipe."""
    filled = filled_in(settings, recipe)
    for key, required in _required_settings(settings, recipe).items():
        given = getattr(filled, key)
        if given != required:
            made_for = "the camera's default" if required is None else f"{required:g}"
            remedy = "take it out of the station file, or run `depthgate recalibrate` with the station stopped"
            raise InputError(f"camera.{key}: is {given:g}, but {recipe.name} was made for {made_for}; {remedy}")
    return filled


def other_camera(recipe: Recipe, frame: Frame) -> str | None:
    """The complaint if a live frame comes from another camera than the recipe was made for."""
    serial = recipe.camera.serial if recipe.camera else None
    if not serial or frame.camera_serial in (None, serial):
        return None
    return f"this is {frame.origin}, but {recipe.name} was made for {serial}; run `depthgate recalibrate --bind`"


def _required_settings(settings: CameraSettings, recipe: Recipe) -> dict[str, float | None]:
    """What the recipe needs of a live camera, by the station file's key."""
    required: dict[str, float | None] = {}
    if settings.live and recipe.checks:
        required["width"], required["height"] = recipe.view.size
    if settings.live and recipe.camera:
        required |= {key: getattr(recipe.camera, key) for key in KEYS}
    return required
