"""Learning the template that brings every part to one pose."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.geometry.crop import Cutter, Patch
from depthgate.models.geometry.parts import Part
from depthgate.models.geometry.pose import SIDE, Template, angle_of, centred, posed, rigid
from depthgate.models.scenes.masks import square

from .polygons import drawn, in_part

MIN_STRETCH, MAX_STRETCH = 0.015, 0.15  # a part seems to change in size across the view, which few parts do not show
ALIKE_RADIANS = 0.35  # parts that all lie within this of one angle are cropped as they lie
STEADY = 0.08  # a thumbnail's pixel that varies by this much among good parts counts half in the pose
STRETCH_ROOM = 2.5  # times the range of the parts' lengths, that a part may be stretched at most
MUCH_CLOSER = 0.8  # of the misfit is left, at most, if stretching is worth it
OBLONG_SHARE = 0.85  # of its smallest rectangle that an oblong fills; a disc fills 0.79
TEST_RADIANS = (0.5, 1.3, 2.2, 3.4)  # no symmetry of a usual part holds at all of these
POSE_MISFITS = 3  # a part has a pose if a turn makes it differ this many times as much as good parts do


def fit_template(cutter: Cutter, patches: Sequence[Patch], parts: Sequence[Part], mixed: bool) -> Template:
    """The mean of the parts in one pose: as they lie if all lie alike, else with their long side along the rows."""
    thumbnails = [patch.thumbnail(cutter.reach, cutter.top_mm) for patch in patches]
    # Start from the most ordinary part, as the first may be a bad one.
    first = int(np.argsort([part.area for part in parts])[len(parts) // 2])
    to_thumbnail = np.linalg.inv(centred(SIDE, SIDE, 2 * cutter.reach / SIDE))

    def settled_from(angle: float) -> tuple[Template, Array]:
        hull = in_part(parts[first].outline_px, patches[first], rigid(angle))
        on_part = drawn([hull], to_thumbnail, (SIDE, SIDE)).view(np.uint8)
        # A nest's wall lies differently beside each part, and would decide which way round that fits.
        near = cv2.erode(on_part, square(3)) if parts[first].nest else cv2.dilate(on_part, square(5))
        start = Template(posed(thumbnails[first], rigid(angle)), near.astype(np.float32)[..., None], turns=True)
        return _settled(start, thumbnails)

    template, aligned = settled_from(0)
    if not mixed and not _has_pose(template, aligned):
        unturned, _ = _settled(replace(template, picture=np.mean(thumbnails, axis=0), turns=False), thumbnails)
        return unturned
    angles = [angle_of(template.pose_of(thumbnail)) for thumbnail in thumbnails]
    if np.quantile(np.abs(angles), 0.9) > ALIKE_RADIANS:
        first_hull = in_part(parts[first].outline_px, patches[first], np.eye(3))
        template, aligned = settled_from(long_axis(first_hull))
    if mixed:  # some of the products may have a pose, and their size tells them apart, so none is stretched
        return template
    # What differs among good parts, such as the colour of a variant, must not pull the pose.
    steadiness = 1 / (1 + aligned.var(0).max(2, keepdims=True) / STEADY**2)
    template, aligned = _settled(replace(template, weight=template.weight * steadiness), thumbnails)
    return _stretching(template, aligned, thumbnails, _size_range(patches, parts))


def long_axis(hull: Array) -> float:
    """In radians. An oblong goes by its sides, which hold it tighter than the axis of its area does."""
    points = hull.astype(np.float32)
    _, (width, height), degrees = cv2.minAreaRect(points)
    if cv2.contourArea(points) > OBLONG_SHARE * width * height:
        return float(np.radians(degrees + 90 if height > width else degrees))
    moments = cv2.moments(points)
    return float(np.arctan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"]) / 2)


def _size_range(patches: Sequence[Patch], parts: Sequence[Part]) -> float:
    """The share by which nine parts in ten differ from the usual length."""
    hulls = (in_part(part.outline_px, patch, np.eye(3)) for part, patch in zip(parts, patches, strict=True))
    lengths = np.array([cv2.minEnclosingCircle(hull.astype(np.float32))[1] for hull in hulls])
    return float(np.quantile(np.abs(lengths / np.median(lengths) - 1), 0.9))


def _stretching(template: Template, aligned: Array, thumbnails: Sequence[Array], size_range: float) -> Template:
    """With as much stretch as good parts needed, if that fits them much closer.

    Their outlines bound it, since a darker variant also fits closer when it is made larger.
    """
    most = float(np.clip(STRETCH_ROOM * size_range, MIN_STRETCH, MAX_STRETCH))
    stretched, closer = _settled(replace(template, stretch=most), thumbnails)
    if _misfit(stretched, closer) > MUCH_CLOSER * _misfit(template, aligned):
        return replace(template, stretch=MIN_STRETCH)
    scales = [np.linalg.svd(stretched.pose_of(thumbnail)[:2, :2]).S for thumbnail in thumbnails]
    needed = np.abs(np.array(scales) - 1).max(1)
    return replace(stretched, stretch=float(np.clip(2 * np.quantile(needed, 0.9), MIN_STRETCH, most)))


def _misfit(template: Template, aligned: Array) -> float:
    return float(np.median(((aligned - template.picture) ** 2 * template.weight).mean((1, 2, 3))))


def _settled(template: Template, thumbnails: Sequence[Array]) -> tuple[Template, Array]:
    """The template after three rounds of aligning the thumbnails to it and taking their mean; and those thumbnails."""
    for _ in range(3):
        aligned = np.array([posed(thumbnail, template.pose_of(thumbnail)) for thumbnail in thumbnails])
        template = replace(template, picture=aligned.mean(0))
    return template, aligned


def _has_pose(template: Template, aligned: Array) -> bool:
    """Whether a turned template differs from itself by more than good parts differ from it."""
    turned = (posed(template.picture, rigid(angle))[None] for angle in TEST_RADIANS)
    return max(_misfit(template, picture) for picture in turned) > POSE_MISFITS * _misfit(template, aligned)
