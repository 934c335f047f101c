"""Choosing the crop: its template, outline, size and resolution."""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.camera.lens import Window
from depthgate.models.frame import Frame
from depthgate.models.geometry.crop import Colours, Crop, Cutter, Patch
from depthgate.models.geometry.parts import Part
from depthgate.models.geometry.pose import angle_of, centred
from depthgate.models.scenes.masks import square
from depthgate.models.view import patch_of

from .crop_size import camera_pixel, crop_size
from .ignoring import ignoring
from .motion import steady_slip_mm
from .polygons import carried, drawn, in_part
from .scene_fit import SceneFit, spread
from .template import ALIKE_RADIANS, fit_template

MIXED_ROOM = 1.05  # the spread between products says nothing of how the largest one varies
ROOM_SIGMAS = 3  # by which a good part that is still to come may be larger than a usual one
REACH_ROOM = 1.15  # over the radius of nine parts in ten, so that some belt shows around them
FLASH_SHARE = 0.04  # of the reach: the margin of the outline, in which flash and burrs show
SCALE_PARTS = 8  # are enough to measure the noise
MIN_SLIP_SHARE, MAX_SLIP_SHARE = 1 / 60, 1 / 30  # of the reach: bounds on the slip that gets a closer look
MIN_NOISE_SHARE = 1 / 5000  # of the distance to the belt
MIN_TOP_NOISES = 10  # or noise would fill the range of a flat part's relief


def fit_cutter(
    scene_fit: SceneFit,
    seen: Sequence[tuple[Frame, Part]],
    ignore: Sequence[Window],
    resolution: int | None,
    mixed: bool = False,
) -> Cutter:
    """`ignore` is in the pixels of the first frame, and follows its part from there."""
    optics, parts = scene_fit.optics, [part for _, part in seen]
    cutter = _with_scales(scene_fit, seen, mixed)
    patches = _patches(scene_fit, seen, cutter)
    if scene_fit.has_parts:
        cutter = replace(cutter, template=fit_template(cutter, patches, parts, mixed))
    if scene_fit.belt and optics.uses_colour and optics.uses_depth:
        cutter = replace(cutter, steady_mm=_steady_mm(cutter, patches))
    poses = [cutter.pose_and_slip(patch)[0] for patch in patches]
    if scene_fit.belt and cutter.template and cutter.template.turns:
        cutter = replace(cutter, taught_degrees=_taught_degrees(poses))

    room = MIXED_ROOM if mixed else _room([np.sqrt(part.area) for part in parts])
    hulls = [
        room * in_part(part.outline_px, patch, pose) for part, patch, pose in zip(parts, patches, poses, strict=True)
    ]
    size, pixel = crop_size(scene_fit, hulls, patches[0], resolution)
    cutter = replace(cutter, size=size, pixel=pixel)
    crops = [patch.cut(pose, size, pixel) for patch, pose in zip(patches, poses, strict=True)]
    outline = _outline(scene_fit, cutter, hulls, camera_pixel(patches[0]))
    cutter = replace(cutter, outline=outline, usual_colour=_usual(crops, "colour"), usual_shape=_usual(crops, "shape"))

    first_frame, _ = seen[0]
    first_crops = [crop for crop, (frame, _) in zip(crops, seen, strict=True) if frame is first_frame]
    names = [f"{first_frame.origin}: --ignore {','.join(map(str, box))}" for box in ignore]
    return ignoring(cutter, [_in_crop(cutter, box, first_crops) for box in ignore], names)


def _with_scales(scene_fit: SceneFit, seen: Sequence[tuple[Frame, Part]], mixed: bool) -> Cutter:
    """A cutter that has no size or template yet, but all that is needed to make patches."""
    parts = [part for _, part in seen]
    reach = _reach(scene_fit, parts, mixed)
    stands_still = scene_fit.has_parts and not scene_fit.belt
    slip_x, slip_y = (0.0, 0.0) if stands_still else steady_slip_mm(scene_fit.optics, seen, reach).tolist()
    cutter = Cutter((0, 0), 0, reach, 0, 0, outline=np.zeros((0, 0), bool), slip_mm=(slip_x, slip_y))
    noise_mm, top_mm = _noise_and_top_mm(scene_fit, _patches(scene_fit, seen[:SCALE_PARTS], cutter), parts)
    colours = _usual_colours(_patches(scene_fit, seen, replace(cutter, colours=Colours())))
    return replace(cutter, top_mm=top_mm, noise_mm=noise_mm, colours=colours)


def _patches(scene_fit: SceneFit, seen: Sequence[tuple[Frame, Part]], cutter: Cutter) -> list[Patch]:
    slip_mm = np.array(cutter.slip_mm)
    return [patch_of(scene_fit.optics, scene_fit.scene, frame, part, cutter, slip_mm) for frame, part in seen]


def _taught_degrees(poses: Sequence[Array]) -> tuple[float, float] | None:
    """The least and the most angle, if the parts all lay alike."""
    angles = np.array([angle_of(pose) for pose in poses])
    if np.abs(angles).max() >= 2 * ALIKE_RADIANS:
        return None
    return math.degrees(angles.min()), math.degrees(angles.max())


def _usual_colours(patches: Sequence[Patch]) -> Colours:
    seen = [(patch.colours.belt, patch.colours.part) for patch in patches if patch.colours.belt]
    if not seen:
        return Colours()
    belt, part = np.median(np.array(seen), axis=0).tolist()
    return Colours(tuple(belt), tuple(part))


def _steady_mm(cutter: Cutter, patches: Sequence[Patch]) -> float:
    """The least slip that is worth a closer look, as few good parts seem to have as much."""
    measuring = replace(cutter, steady_mm=1)
    usual_mm = float(np.median([np.hypot(*measuring.pose_and_slip(patch)[1]) for patch in patches]))
    return float(np.clip(3 * usual_mm, MIN_SLIP_SHARE * cutter.reach, MAX_SLIP_SHARE * cutter.reach))


def _in_crop(cutter: Cutter, box: Window, crops: Sequence[Crop]) -> Array:
    """The corners of a box of the frame, in the crop whose outline holds most of it."""
    areas = (carried(box.corners, np.linalg.inv(crop.to_frame)) for crop in crops)
    return max(areas, key=lambda area: np.count_nonzero(drawn([area], np.eye(3), cutter.size) & cutter.outline))


def _reach(scene_fit: SceneFit, parts: Sequence[Part], mixed: bool) -> float:
    radii = []
    for part in parts:
        _, mm_per_px = scene_fit.optics.locate(part.x_px, part.y_px)
        around = (part.outline_px - (part.x_px, part.y_px)) @ mm_per_px.T
        radii.append(np.hypot(*around.T).max())
    room = MIXED_ROOM if mixed else _room(radii)
    return float(max(REACH_ROOM * np.quantile(radii, 0.9), room * max(radii)))


def _room(sizes: Sequence[float]) -> float:
    """By how much the largest of these must grow to hold the larger good parts that are still to come."""
    expected = float(np.median(sizes) + ROOM_SIGMAS * spread(np.array(sizes)))
    return max(expected / max(*sizes, 1e-6), 1)


def _noise_and_top_mm(scene_fit: SceneFit, patches: Sequence[Patch], parts: Sequence[Part]) -> tuple[float, float]:
    """The height noise and the part's height, which the relief's scales follow."""
    if scene_fit.optics.plane is None:
        return 1.0, 1.0
    rough, heights = [], []
    for measured in (patch.height for patch in patches if patch.height is not None):
        height, seen = np.nan_to_num(measured), (~np.isnan(measured)).view(np.uint8)
        far_from_holes = cv2.erode(seen, square(9)) > 0
        rough.append((height - cv2.GaussianBlur(height, (9, 9), 4))[far_from_holes])
        heights.append(height[seen > 0])
    # A mean over the quieter half, as a median would be 0 where depth comes in steps coarser than its noise.
    roughness = np.sort(np.abs(np.concatenate([*rough, [0]])))
    quieter_half = roughness[: len(roughness) // 2 + 1]
    noise_mm = max(6 * float(quieter_half.mean()), MIN_NOISE_SHARE * scene_fit.optics.plane.distance_mm)
    top_mm = float(np.median([part.height_mm for part in parts]))
    if not scene_fit.has_parts:  # a surface has no top, but a range of relief
        top_mm = max(top_mm, 4 * spread(np.concatenate(heights)))
    return noise_mm, max(top_mm, MIN_TOP_NOISES * noise_mm)


def _outline(scene_fit: SceneFit, cutter: Cutter, hulls: Sequence[Array], camera_pixel_mm: float) -> Array:
    """Wherever a good part has been. On a belt it has a margin; a nest's wall is not to be inspected."""
    if not scene_fit.has_parts:
        return np.ones(cutter.size[::-1], bool)
    margin_mm = max(camera_pixel_mm * scene_fit.optics.step, FLASH_SHARE * cutter.reach) if scene_fit.belt else 0
    margin = round(margin_mm / cutter.pixel)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * margin + 1, 2 * margin + 1))
    to_crop = np.linalg.inv(centred(*cutter.size, cutter.pixel))
    return cv2.dilate(drawn(hulls, to_crop, cutter.size).view(np.uint8), disc).view(bool)


def _usual(crops: Sequence[Crop], modality: str) -> Array | None:
    pictures = [getattr(crop, modality) for crop in crops]
    return None if pictures[0] is None else np.median(pictures, axis=0).astype(pictures[0].dtype)
