"""What calibration made of the camera's view, in pictures and words that show a wrong set-up at a glance."""

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.camera.lens import Window
from depthgate.models.frame import Frame
from depthgate.models.geometry.crop import Crop
from depthgate.models.view import View

from .pictures import height_picture, inline

WHOLE_PX = 900
BELT_TINT, IGNORED_TINT = (40, 200, 110), (230, 50, 50)
TINT_OPACITY = 0.45
SPAN_OF_PART_HEIGHT = -0.1, 1.2  # the heights that get colours, as shares of a part's


def scene_pictures(view: View, frame: Frame) -> dict[str, str]:
    """The whole frame as colour and as height, and which of it counts as belt."""
    frame = view.conformed(frame)
    pictures = {}
    if view.uses_colour and frame.colour is not None:
        pictures["Colour"] = frame.colour
    if view.uses_depth:
        pictures["Height"] = height_picture(view.height_mm(frame, Window(0, 0, *view.size)), height_span_mm(view))
    if view.belt:
        pictures["Belt"] = _belt_picture(view, frame, next(iter(pictures.values())), view.belt.clear)
    return {name: inline(picture, WHOLE_PX) for name, picture in pictures.items()}


def crop_corners(view: View, frame: Frame) -> list[list[list[float]]]:
    """For each whole part, its crop's four corners in the frame."""
    width, height = view.cutter.size
    # A transform counts from the centres of pixels, and the page from their corners.
    corners = np.array([[0, 0, 1], [width, 0, 1], [width, height, 1], [0, height, 1]]) - (0.5, 0.5, 0)
    crops = (view.crop(frame, part) for part in view.detect(frame).parts if part.whole)
    return [(corners @ crop.to_frame[:2].T + 0.5).round(1).tolist() for crop in crops]


def crop_pictures(view: View, crop: Crop) -> dict[str, str]:
    """What the checks see of one part, with a line around what they inspect."""
    pictures = {}
    if crop.colour is not None:
        pictures["colour"] = crop.colour
    if crop.shape is not None:
        height_mm = np.where(crop.shape[..., 1] > 0.5, np.nan, crop.shape[..., 0])
        pictures["height"] = height_picture(height_mm, height_span_mm(view))
    return {name: inline(picture, mask=view.cutter.outline) for name, picture in pictures.items()}


def view_facts(view: View) -> dict[str, str]:
    cutter, unit = view.cutter, "mm" if view.uses_depth else "pixels"
    uses = " and ".join(name for name, used in (("colour", view.uses_colour), ("depth", view.uses_depth)) if used)
    covers = f"{cutter.size[0] * cutter.pixel:.0f} x {cutter.size[1] * cutter.pixel:.0f} {unit}"
    facts = {
        "Camera": "{} x {} pixels, ".format(*view.size) + uses,
        "Region": "{2} x {3} pixels, from {0}, {1}".format(*view.region),
        "Parts": f"found by {view.belt.by}" if view.belt else view.scene.in_words()[0],
        "Crop": "{} x {} pixels, covering ".format(*cutter.size) + covers,
        "Pose": "turned to match" if cutter.template else "as the part lies",
    }
    if view.plane:
        tilt = np.degrees(np.arccos(min(abs(view.plane.normal[2]), 1)))
        facts["Belt plane"] = f"{view.plane.distance_mm:.0f} mm from the camera, tilted {tilt:.1f}°"
        facts["Depth noise"] = f"{cutter.noise_mm:.2f} mm"
    if view.limits:
        area_unit = "mm²" if view.uses_depth else "pixels"
        facts["Area limits"] = "{:,.0f} to {:,.0f} ".format(*view.limits.area) + area_unit
    if view.limits and view.limits.height_mm[1]:
        facts["Height limits"] = "{:.1f} to {:.1f} mm".format(*view.limits.height_mm)
        facts["Volume limits"] = "{:,.0f} to {:,.0f} mm³".format(*view.limits.volume_mm3)
    return facts


def height_span_mm(view: View) -> tuple[float, float] | None:
    """From just under the belt to just over a part, so that tall fixtures do not flatten the colours."""
    if view.belt is None or view.belt.by != "height":
        return None
    low, high = SPAN_OF_PART_HEIGHT
    return low * view.cutter.top_mm, high * view.cutter.top_mm


def _belt_picture(view: View, frame: Frame, picture: Array, clear: Array) -> Array:
    """Grey, with the bare belt green and the fixtures red."""
    grey = cv2.cvtColor(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    tints = np.where(clear[..., None], BELT_TINT, IGNORED_TINT).astype(np.uint8)
    tinted = grey.copy()
    tinted[view.region.slices()] = cv2.resize(tints, view.region[2:], interpolation=cv2.INTER_NEAREST)
    for part in view.detect(frame).parts:
        if part.hull is not None:
            inside = cv2.fillConvexPoly(np.zeros(grey.shape[:2], np.uint8), part.hull.astype(np.int32), 1)
            cv2.copyTo(grey, inside, tinted)
    return cv2.addWeighted(grey, 1 - TINT_OPACITY, tinted, TINT_OPACITY, 0)
