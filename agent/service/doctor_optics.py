"""`doctor`'s check of the optics: what the camera resolves, and how much each of its exposures blurs."""

from contextlib import suppress

from depthgate.models.errors import InputError
from depthgate.models.recipe import Recipe
from depthgate.models.resolution import Resolution, marks_in_words

from ..cameras import CameraLost, check_camera
from ..config.camera import DEFAULT_FPS, CameraSettings
from .diagnosis import Diagnosis

MAX_BLUR_PIXELS = 2
LONGEST_FACTORY_EXPOSURE_US = 33_000  # of a D400's depth sensor


def check_optics(recipe: Recipe, settings: CameraSettings, may_ask_camera: bool) -> Diagnosis:
    """From what calibration measured, at these settings' frame rate and exposures."""
    fps = settings.fps or DEFAULT_FPS
    colour_us, depth_us = _exposures_us(settings, may_ask_camera)
    resolution = Resolution.of(recipe.view, fps, colour_us)
    max_blur = MAX_BLUR_PIXELS * resolution.inspected_pixel
    sentences = resolution.in_words()
    sentences += [line for check in recipe.checks for line in marks_in_words(check.marks, recipe.view)]
    too_long = ["camera.exposure_us"] if resolution.blur > max_blur else []

    if settings.kind == "realsense":
        at_most = "" if depth_us else "up to "
        depth_us = depth_us or LONGEST_FACTORY_EXPOSURE_US
        exposure = f"The depth exposure of {at_most}{depth_us / 1000:g} ms"
        depth_blur = Resolution.of(recipe.view, fps, depth_us).blur if recipe.view.uses_depth else 0
        lowers_rate = depth_us > settings.longest_exposure_us
        if depth_blur:
            sentences.append(f"{exposure} blurs depth by {at_most}{depth_blur:.2f} mm.")
        if lowers_rate:
            sentences.append(f"{exposure} leaves no time for the readout, which can halve the frame rate.")
        if depth_blur > max_blur or lowers_rate:
            too_long.append("camera.depth_exposure_us")

    found = " ".join(sentences)
    if too_long:
        return Diagnosis(
            "optics", "warning", found, f"shorten {' and '.join(too_long)}, add light, and calibrate again"
        )
    return Diagnosis("optics", "ok", found)


def _exposures_us(settings: CameraSettings, may_ask_camera: bool) -> tuple[float | None, float | None]:
    """Of colour and of depth. A factory value is None, unless the camera can be asked for it."""
    if may_ask_camera and settings.kind == "realsense":
        with suppress(CameraLost, InputError, RuntimeError):  # the check of the camera reports these
            check_camera(settings)
            from ..cameras.realsense.devices import choose_streams, find_device
            from ..cameras.realsense.picture import exposures_of

            return exposures_of(*choose_streams(find_device(settings.serial), settings), settings)
    return settings.exposure_us, settings.wanted_depth_exposure_us
