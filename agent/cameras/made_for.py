"""The camera settings that travel from the station file to a capture, into its recipe, and back to the camera."""

from dataclasses import fields
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from depthgate.models.errors import InputError, causes
from depthgate.models.frame import Frame
from depthgate.models.recipe import MadeFor, Recipe

from ..config.camera import FACTORY, CameraSettings

FILE = "made_for.json"  # at the top of a capture
KEYS = tuple(field.name for field in fields(MadeFor) if field.name not in ("serial", "known"))
# For these keys, a RealSense whose station file gives no value does not get the factory's.
WITH_OWN_DEFAULT = ("depth_exposure_us", "depth_unit_mm", "preset")
MADE_FOR = TypeAdapter(MadeFor)

Setting = float | str | None


def write_made_for(capture: Path, settings: CameraSettings, frame: Frame) -> None:
    """Note which camera took a capture. Nothing is known of the camera behind a replay or a simulation."""
    if not settings.live:
        return
    values = {key: getattr(settings, key) for key in KEYS}
    if settings.kind == "realsense":  # the defaults are written out, so that a later release cannot change them
        values["depth_exposure_us"] = settings.wanted_depth_exposure_us
        values["depth_unit_mm"] = settings.depth_unit_mm or frame.depth_unit_mm
        values["preset"] = settings.preset or "default"
    camera = MadeFor(frame.camera_serial, **{key: value for key, value in values.items() if value != FACTORY})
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
    if captured and recipe.camera and recipe.camera.known and captured != recipe.camera:
        raise InputError(f"the camera or its settings are not those of {recipe.name}; use `recalibrate --bind` first")


def filled_in(settings: CameraSettings, recipe: Recipe) -> CameraSettings:
    """The station file's settings, with the recipe's wherever the file gives none."""
    values = _required_settings(settings, recipe)
    if settings.kind == "realsense" and recipe.camera and not recipe.camera.known:
        values |= dict.fromkeys(WITH_OWN_DEFAULT, FACTORY)
    unset = {key: value for key, value in values.items() if getattr(settings, key) is None}
    return settings.model_copy(update=unset)


def settings_for(settings: CameraSettings, recipe: Recipe | None) -> CameraSettings:
    """What to open the camera with. Refuses a station file that contradicts the recipe."""
    if recipe is None:
        return settings
    filled = filled_in(settings, recipe)
    for key, required in _required_settings(settings, recipe).items():
        given = getattr(filled, key)
        if given != required:
            made_for = f"{recipe.name} was made for {_in_words(required)}"
            remedy = "take it out of the station file, or run `depthgate recalibrate` with the station stopped"
            raise InputError(f"camera.{key}: is {_in_words(given)}, but {made_for}; {remedy}")
    return filled


def other_camera(recipe: Recipe, frame: Frame) -> str | None:
    """The complaint if a live frame comes from another camera than the recipe was made for."""
    serial = recipe.camera.serial if recipe.camera else None
    if not serial or frame.camera_serial in (None, serial):
        return None
    return f"this is {frame.origin}, but {recipe.name} was made for {serial}; run `depthgate recalibrate --bind`"


def _required_settings(settings: CameraSettings, recipe: Recipe) -> dict[str, Setting]:
    """What the recipe needs of a live camera, by the station file's key."""
    required: dict[str, Setting] = {}
    if settings.live and recipe.checks:
        required["width"], required["height"] = recipe.view.size
    if settings.live and recipe.camera and recipe.camera.known:
        required |= {key: getattr(recipe.camera, key) for key in KEYS}
        if settings.kind == "realsense":
            required |= {key: FACTORY for key in WITH_OWN_DEFAULT if required[key] is None}
    return required


def _in_words(value: Setting) -> str:
    if value is None or value == FACTORY:
        return "the camera's default"
    return value if isinstance(value, str) else f"{value:g}"
