"""Choosing the crop: its template, outline, size and resolution."""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.camera.lens import Window
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.geometry.crop import Colours, Crop, Cutter, Patch
from depthgate.models.geometry.parts import Part
from depthgate.models.geometry.pose import SIDE, centred, sample
from depthgate.models.methods.pictures import TOKEN
from depthgate.models.view import patch_of

from .motion import steady_slip_mm
from .polygons import corners, drawn, in_part
from .scene_fit import SceneFit, spread
from .template import ALIKE_RADIANS, angle_of, fit_template

TOKENS = 190  # that a crop of both modalities spends on the part, unless it needs more
MAX_TOKENS = 620  # of a crop, unless --resolution asks for more: time grows faster than their number
MIXED_ROOM = 1.05  # the spread between products says nothing of how the largest one varies


def fit_cutter(
    scene_fit: SceneFit,
    seen: Sequence[tuple[Frame, Part]],
    ignore: Sequence[Window],
    resolution: int | None,
    mixed: bool = False,
) -> Cutter:
    """`ignore` is in the pixels of the first frame, and follows its part from there."""
    optics, parts = scene_fit.optics, [part for _, part in seen]
    in_nests = scene_fit.has_parts and not scene_fit.belt
    reach = _reach(scene_fit, parts, mixed)
    slip_mm = np.zeros(2) if in_nests else steady_slip_mm(optics, seen, reach)
    no_outline = np.zeros((0, 0), bool)
    cutter = Cutter((0, 0), 0, reach, 0, 0, no_outline, slip_mm=(float(slip_mm[0]), float(slip_mm[1])))

    def patches_of(cutter: Cutter, count: int | None = None) -> list[Patch]:
        return [patch_of(optics, scene_fit.scene, frame, part, cutter, slip_mm) for frame, part in seen[:count]]

    noise_mm, top_mm = _scales(scene_fit, patches_of(cutter, 8), parts)
    colours = _usual_colours(patches_of(replace(cutter, colours=Colours())))
    cutter = replace(cutter, top_mm=top_mm, noise_mm=noise_mm, colours=colours)
    patches = patches_of(cutter)
    if scene_fit.has_parts:
        cutter = replace(cutter, template=fit_template(cutter, patches, parts, mixed))
    if scene_fit.belt and optics.uses_colour and optics.uses_depth:
        cutter = replace(cutter, steady_mm=_steady_mm(cutter, patches))
    poses = [cutter.pose_and_slip(patch)[0] for patch in patches]
    angles = np.array([angle_of(pose) for pose in poses])
    if scene_fit.belt and cutter.template and cutter.template.turns and np.abs(angles).max() < 2 * ALIKE_RADIANS:
        cutter = replace(cutter, taught_degrees=(math.degrees(angles.min()), math.degrees(angles.max())))
    hulls = [in_part(corners(part), patch, pose) for part, patch, pose in zip(parts, patches, poses, strict=True)]
    room = MIXED_ROOM if mixed else _room([np.sqrt(part.area) for part in parts])
    hulls = [hull * room for hull in hulls]
    native = 1 / np.sqrt(abs(np.linalg.det(patches[0].from_part)))  # mm a frame pixel
    cutter = _sized(cutter, hulls, native, scene_fit, patches[0], resolution)
    crops = [patch.cut(pose, cutter.size, cutter.pixel) for patch, pose in zip(patches, poses, strict=True)]
    # A nest's wall stands right beside its part, and is not to be inspected.
    margin = max(native * optics.step, 0.04 * reach) if scene_fit.belt else 0
    outline = _outline(cutter, hulls, margin) if scene_fit.has_parts else np.ones(cutter.size[::-1], bool)
    cutter = replace(cutter, outline=outline, usual_colour=_usual(crops, "colour"), usual_shape=_usual(crops, "shape"))
    first = [crop for crop, (frame, _) in zip(crops, seen, strict=True) if frame is seen[0][0]]
    for box in ignore:
        cutter = _ignoring(cutter, box, first, seen[0][0].origin)
    return cutter


def _usual_colours(patches: Sequence[Patch]) -> Colours:
    seen = [(patch.colours.belt, patch.colours.part) for patch in patches if patch.colours.belt]
    if not seen:
        return Colours()
    belt, part = np.median(np.array(seen), axis=0).tolist()
    return Colours(tuple(belt), tuple(part))


def _steady_mm(cutter: Cutter, patches: Sequence[Patch]) -> float:
    """The least slip that is worth a closer look, as few good parts seem to have as much."""
    slips = [np.hypot(*replace(cutter, steady_mm=1).pose_and_slip(patch)[1]) for patch in patches]
    return min(max(3 * float(np.median(slips)), cutter.reach / 60), cutter.reach / 30)


def _ignoring(cutter: Cutter, box: Window, crops: Sequence[Crop], origin: str) -> Cutter:
    """Take a box of the frame out of the outline, and out of what the pose is fitted to."""
    marks = (drawn([corners(box)], np.linalg.inv(crop.to_frame), cutter.size) & cutter.outline for crop in crops)
    ignored = max(marks, key=np.count_nonzero)
    outline = cutter.outline & ~ignored
    if not ignored.any() or outline.sum() < 4 * TOKEN**2:
        cause = "leaves nothing to inspect" if ignored.any() else "is not on the part"
        raise InputError(f"{origin}: --ignore {','.join(map(str, box))} {cause}")
    template = cutter.template
    if template:
        to_crop = np.linalg.inv(centred(*cutter.size, cutter.pixel)) @ centred(SIDE, SIDE, 2 * cutter.reach / SIDE)
        kept = 1 - sample(ignored.astype(np.float32), to_crop, (SIDE, SIDE))
        template = replace(template, weight=template.weight * kept[..., None])
    return replace(cutter, outline=outline, template=template)


def _reach(scene_fit: SceneFit, parts: Sequence[Part], mixed: bool) -> float:
    radii = []
    for part in parts:
        around = (corners(part) - (part.x_px, part.y_px)) @ scene_fit.optics.locate(part.x_px, part.y_px)[1].T
        radii.append(np.hypot(*around.T).max())
    return max(1.15 * float(np.quantile(radii, 0.9)), max(radii) * (MIXED_ROOM if mixed else _room(radii)))


def _room(sizes: Sequence[float]) -> float:
    """By how much the largest of these must grow to hold the larger good parts that are still to come."""
    return max(float(np.median(sizes) + 3 * spread(np.array(sizes))) / max(max(sizes), 1e-6), 1)


def _scales(scene_fit: SceneFit, patches: Sequence[Patch], parts: Sequence[Part]) -> tuple[float, float]:
    """The height noise and the part's height, which the relief's scales follow."""
    if scene_fit.optics.plane is None:
        return 1.0, 1.0
    rough, heights = [], []
    for depth in (patch.depth for patch in patches if patch.depth is not None):
        sure = cv2.erode(depth[..., 1], np.ones((9, 9), np.uint8)) > 0
        rough.append((depth[..., 0] - cv2.GaussianBlur(depth[..., 0], (9, 9), 4))[sure])
        heights.append(depth[..., 0][depth[..., 1] > 0])
    # A mean over the quieter half, as a median would be 0 where depth comes in steps coarser than its noise.
    quiet = np.sort(np.abs(np.concatenate([*rough, [0]])))
    noise_mm = max(6 * float(quiet[: len(quiet) // 2 + 1].mean()), scene_fit.optics.plane.distance_mm / 5000)
    top_mm = max(
        float(np.median([part.height_mm for part in parts])),
        4 * spread(np.concatenate(heights)) if not scene_fit.has_parts else 0,
    )
    return noise_mm, max(top_mm, 10 * noise_mm)


def _sized(
    cutter: Cutter, hulls: Sequence[Array], native: float, scene_fit: SceneFit, patch: Patch, resolution: int | None
) -> Cutter:
    """Spend the usual tokens on the part, or more of them where that would lose what the camera can see."""
    points = np.concatenate(hulls)
    grow = 1.12 if scene_fit.has_parts else 1
    extent = 2 * grow * np.abs(points).max(0)
    area = grow**2 * cv2.contourArea(cv2.convexHull(points.astype(np.float32)))
    tokens = (
        TOKENS
        * (1 if scene_fit.optics.uses_colour and scene_fit.optics.uses_depth else 2)
        * (0.88 if scene_fit.has_parts else 1)
    )
    pixel = max(np.sqrt(area / tokens) / TOKEN, native / 1.5)
    finest = np.sqrt(area / MAX_TOKENS) / TOKEN
    while pixel > 1.2 * max(native, finest) and (pixel > 3 * native or _loses_marks(patch, pixel / native)):
        pixel /= 1.2
    if resolution:
        pixel = extent.max() / resolution
    if not scene_fit.has_parts:  # a whole number of tokens must cover the region, and little else
        pixel = max(extent / (TOKEN * np.maximum(np.rint(extent / pixel / TOKEN), 1)))
    width, height = (TOKEN * np.maximum(np.ceil(extent / pixel / TOKEN - 1e-6), 2)).astype(int).tolist()
    return replace(cutter, size=(width, height), pixel=float(pixel))


def _loses_marks(patch: Patch, shrink: float) -> bool:
    """Whether shrinking by this factor wipes out strong marks, such as fine print, on over 1% of the patch."""
    if patch.colour is None:
        return False
    small = cv2.resize(patch.colour, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    lost = cv2.absdiff(patch.colour, cv2.resize(small, patch.colour.shape[1::-1], interpolation=cv2.INTER_CUBIC))
    return bool(np.mean(lost > 40) > 0.01)


def _outline(cutter: Cutter, hulls: Sequence[Array], margin_mm: float) -> Array:
    """Wherever a good part has been, and a margin in which flash and burrs show."""
    to_crop = np.linalg.inv(centred(*cutter.size, cutter.pixel))
    margin = round(margin_mm / cutter.pixel)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * margin + 1, 2 * margin + 1))
    return cv2.dilate(drawn(hulls, to_crop, cutter.size).view(np.uint8), disc).view(bool)


def _usual(crops: Sequence[Crop], modality: str) -> Array | None:
    pictures = [getattr(crop, modality) for crop in crops]
    return None if pictures[0] is None else np.median(pictures, axis=0).astype(pictures[0].dtype)
