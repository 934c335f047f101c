"""Choosing the crop: its template, outline, size and resolution."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.camera.lens import Window
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.geometry.crop import Crop, Cutter, Patch
from depthgate.models.geometry.parts import Part
from depthgate.models.geometry.pose import SIDE, Template, centred, posed, rigid, sample
from depthgate.models.methods.pictures import TOKEN
from depthgate.models.view import patch_of

from .motion import steady_slip_mm
from .scene_fit import SceneFit, spread

TOKENS = 190  # that a crop of both modalities spends on the part, unless it needs more
MAX_TOKENS = 1400
MAX_STRETCH = 0.15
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
    reach = _reach(scene_fit, parts, mixed)
    patches = [patch_of(optics, scene_fit.scene, frame, part, reach, np.zeros(2)) for frame, part in seen]
    slip_mm = np.zeros(2) if scene_fit.scene.kind == "fixture" else steady_slip_mm(optics, seen, reach)
    if slip_mm.any():
        patches = [patch_of(optics, scene_fit.scene, frame, part, reach, slip_mm) for frame, part in seen]
    noise_mm, top_mm = _scales(scene_fit, patches, parts)
    cutter = Cutter(
        (0, 0), 0, reach, top_mm, noise_mm, np.zeros((0, 0), bool), slip_mm=(float(slip_mm[0]), float(slip_mm[1]))
    )
    if scene_fit.has_parts:
        cutter = replace(cutter, template=_template(cutter, patches, parts, mixed))
    if scene_fit.scene.kind == "belt" and optics.uses_colour and optics.uses_depth:
        cutter = replace(cutter, steady_mm=_steady_mm(cutter, patches))
    poses = [cutter.pose_and_slip(patch)[0] for patch in patches]
    hulls = [_in_part(_corners(part), patch, pose) for part, patch, pose in zip(parts, patches, poses, strict=True)]
    room = MIXED_ROOM if mixed else _room([np.sqrt(part.area) for part in parts])
    hulls = [hull * room for hull in hulls]
    native = 1 / np.sqrt(abs(np.linalg.det(patches[0].from_part)))  # mm a frame pixel
    cutter = _sized(cutter, hulls, native, scene_fit, patches[0], resolution)
    crops = [patch.cut(pose, cutter.size, cutter.pixel) for patch, pose in zip(patches, poses, strict=True)]
    # A nest's wall stands right beside its part, and is not to be inspected.
    margin = max(native * optics.step, 0.04 * reach) * (scene_fit.scene.kind == "belt")
    outline = _outline(cutter, hulls, margin) if scene_fit.has_parts else np.ones(cutter.size[::-1], bool)
    cutter = replace(cutter, outline=outline, usual_colour=_usual(crops, "colour"), usual_shape=_usual(crops, "shape"))
    first = [crop for crop, (frame, _) in zip(crops, seen, strict=True) if frame is seen[0][0]]
    for box in ignore:
        cutter = _ignoring(cutter, box, first, seen[0][0].origin)
    return cutter


def _steady_mm(cutter: Cutter, patches: Sequence[Patch]) -> float:
    """The least slip that is worth a closer look, as few good parts seem to have as much."""
    slips = [np.hypot(*replace(cutter, steady_mm=1).pose_and_slip(patch)[1]) for patch in patches]
    return min(max(3 * float(np.median(slips)), cutter.reach / 60), cutter.reach / 30)


def _ignoring(cutter: Cutter, box: Window, crops: Sequence[Crop], origin: str) -> Cutter:
    """Take a box of the frame out of the outline, and out of what the pose is fitted to."""
    marks = (_drawn([_corners(box)], np.linalg.inv(crop.to_frame), cutter.size) & cutter.outline for crop in crops)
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


def _corners(thing: Part | Window) -> Array:
    if isinstance(thing, Part):
        return _corners(thing.box) if thing.hull is None else np.asarray(thing.hull)
    x, y, width, height = thing
    corners: Array = np.array([[x, y], [x + width, y], [x + width, y + height], [x, y + height]]) - 0.5
    return corners


def _carried(points: Array, move: Array) -> Array:
    return np.asarray(points @ move[:2, :2].T + move[:2, 2])


def _in_part(pixels: Array, patch: Patch, pose: Array) -> Array:
    return _carried(pixels, np.linalg.inv(rigid(0, *patch.corner) @ patch.from_part @ pose))


def _drawn(polygons: Sequence[Array], to_picture: Array, size: tuple[int, int]) -> Array:
    picture = np.zeros(size[::-1], np.uint8)
    for polygon in polygons:
        cv2.fillConvexPoly(picture, np.rint(_carried(polygon, to_picture)).astype(np.int32), 1)
    return picture.view(bool)


def _reach(scene_fit: SceneFit, parts: Sequence[Part], mixed: bool) -> float:
    radii = []
    for part in parts:
        around = (_corners(part) - (part.x_px, part.y_px)) @ scene_fit.optics.locate(part.x_px, part.y_px)[1].T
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
    for depth in (patch.depth for patch in patches[:8] if patch.depth is not None):
        sure = cv2.erode(depth[..., 1], np.ones((9, 9), np.uint8)) > 0
        rough.append((depth[..., 0] - cv2.GaussianBlur(depth[..., 0], (9, 9), 4))[sure])
        heights.append(depth[..., 0][depth[..., 1] > 0])
    # A mean over the quieter half, as a median would be 0 where depth comes in steps coarser than its noise.
    quiet = np.sort(np.abs(np.concatenate([*rough, [0]])))
    noise_mm = max(6 * float(quiet[: len(quiet) // 2 + 1].mean()), scene_fit.optics.plane.distance_mm / 5000)
    top_mm = max(
        float(np.median([part.height_mm for part in parts])),
        4 * spread(np.concatenate(heights)) * (not scene_fit.has_parts),
    )
    return noise_mm, max(top_mm, 10 * noise_mm)


def _template(cutter: Cutter, patches: Sequence[Patch], parts: Sequence[Part], mixed: bool) -> Template:
    """The mean of the parts in one pose, with their long side along its rows."""
    thumbnails = [patch.thumbnail(cutter.reach, cutter.top_mm) for patch in patches]
    to_thumbnail = np.linalg.inv(centred(SIDE, SIDE, 2 * cutter.reach / SIDE))
    # Start from the most ordinary part, as the first may be a bad one.
    first = int(np.argsort([part.area for part in parts])[len(parts) // 2])
    _, (width, height), degrees = cv2.minAreaRect(
        _in_part(_corners(parts[first]), patches[first], np.eye(3)).astype("f")
    )
    start = rigid(np.radians(degrees + 90 * (height > width)))
    hull = _in_part(_corners(parts[first]), patches[first], start)
    near = cv2.dilate(_drawn([hull], to_thumbnail, (SIDE, SIDE)).view(np.uint8), np.ones((5, 5), np.uint8))
    template = Template(posed(thumbnails[first], start), near.astype(np.float32)[..., None], turns=True)
    template, aligned = _settled(template, thumbnails)
    if mixed:  # some of the products may have a pose, and their size tells them apart, so none is stretched
        return template
    if not _has_pose(template, aligned):
        return _settled(replace(template, picture=np.mean(thumbnails, axis=0), turns=False), thumbnails)[0]
    stretched, closer = _settled(replace(template, stretch=MAX_STRETCH), thumbnails)
    if _misfit(stretched, closer) > 0.8 * _misfit(template, aligned):
        return template
    # Only as much as good parts needed, so that a part of the wrong size is not stretched to fit.
    needed = [np.abs(np.linalg.svd(stretched.pose_of(one)[:2, :2])[1] - 1).max() for one in thumbnails]
    return replace(stretched, stretch=min(2 * float(np.quantile(needed, 0.9)), MAX_STRETCH))


def _misfit(template: Template, aligned: Array) -> float:
    return float(np.median(((aligned - template.picture) ** 2 * template.weight).mean((1, 2, 3))))


def _settled(template: Template, thumbnails: Sequence[Array]) -> tuple[Template, Array]:
    for _ in range(3):
        aligned = np.array([posed(thumbnail, template.pose_of(thumbnail)) for thumbnail in thumbnails])
        template = replace(template, picture=aligned.mean(0))
    return template, aligned


def _has_pose(template: Template, aligned: Array) -> bool:
    """Whether a turned template differs from itself by more than good parts differ from it."""
    turned = (posed(template.picture, rigid(angle))[None] for angle in (0.5, 1.3, 2.2, 3.4))
    return max(_misfit(template, one) for one in turned) > 3 * _misfit(template, aligned)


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
    return cv2.dilate(_drawn(hulls, to_crop, cutter.size).view(np.uint8), disc).view(bool)


def _usual(crops: Sequence[Crop], modality: str) -> Array | None:
    pictures = [getattr(crop, modality) for crop in crops]
    return None if pictures[0] is None else np.median(pictures, axis=0).astype(pictures[0].dtype)
