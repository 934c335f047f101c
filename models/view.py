"""A recipe's view: the camera, the scene, the region and the crop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field

from .arrays import Array
from .camera.pixels import resized
from .frame import Frame
from .geometry.crop import Crop, Cutter, Patch
from .geometry.measures import Limits, measures_of
from .geometry.optics import Optics
from .geometry.parts import Flaw, Part
from .geometry.pose import SAME_WAY_DEGREES, degrees_apart
from .geometry.slip import is_slip, measure_slip
from .scenes.belt import Belt
from .scenes.fixture import Fixture
from .scenes.foreign.assumed import assumed_background
from .scenes.foreign.background import Background
from .scenes.foreign.finder import ForeignFinder, with_neighbours
from .scenes.health import Health
from .scenes.scene import Scene
from .scenes.surface import Surface
from .verdict import Finding, Reason

MAX_SKEW_S = 0.025  # a camera at 30 frames a second pairs exposures that are at most 17 ms apart
MAX_HOT_PIXELS = 16  # may lie beyond the range of a picture's bits; more show that it has another range

AnyScene = Belt | Fixture | Surface


@dataclass(frozen=True)
class Detections:
    """What one frame shows: its parts, or the trouble that makes the whole picture unfit to judge."""

    parts: tuple[Part, ...] = ()
    trouble: Finding | None = None
    foreign: tuple[Part, ...] = ()  # things on the belt that are no parts; each has its flaw


@dataclass(frozen=True, eq=False)
class Posed:
    """One part, isolated at the camera's full resolution, and its pose."""

    frame: Frame
    part: Part
    patch: Patch
    pose: Array  # (3, 3), from the template's mm to mm around the part's centre
    slip_mm: Array  # by which the patch's colour was moved onto its shape


@dataclass(frozen=True, eq=False, kw_only=True)
class View(Optics):
    scene: Annotated[AnyScene, Field(discriminator="kind")]
    health: Health
    limits: Limits | None
    spot_px: tuple[float, float]  # where calibration saw its parts
    cutter: Cutter
    stray_px: float = 0.0  # the farthest from the spot that it saw one
    step_mm: float | None = None  # travel between the frames of calibration, in pixels if there is no scale
    colour_bits: int | None = 16  # that a 16-bit picture uses; None if calibration saw none, and the reader then says
    background: Background | None = None  # of a belt; a recipe of format 1 has none

    @property
    def tiles(self) -> int:
        """How many crops make one piece of material."""
        return 1 if self.scene.has_parts else self.scene.fixed_places

    @property
    def belt(self) -> Belt | None:
        return self.scene if isinstance(self.scene, Belt) else None

    def seen_at(self, parts: Sequence[Part]) -> "View":
        """With the spot where these parts lay."""
        places = np.array([(part.x_px, part.y_px) for part in parts])
        x_px, y_px = places.mean(0).tolist()
        strays_px = np.hypot(*(places - (x_px, y_px)).T)
        return replace(self, spot_px=(x_px, y_px), stray_px=float(strays_px.max()))

    def conformed(self, frame: Frame) -> Frame:
        """The frame as the checks see it: at the view's size, with 8-bit colour. A mismatch stays one."""
        if self._beyond_range(frame):
            return frame
        return frame.conformed(self.size, self.colour_bits, keep_scale=self.scene.has_parts)

    def resized(self, image: Array, size: tuple[int, int]) -> Array:
        """A mask or a map, from a frame's own size to the view's or back, as `conformed` moves its pixels."""
        return resized(image, size, keep_scale=self.scene.has_parts)

    def mismatch(self, frame: Frame) -> str | None:
        return self._beyond_range(frame) or super().mismatch(self.conformed(frame))

    def _beyond_range(self, frame: Frame) -> str | None:
        """Such values would be cut to white, which could hide a bright defect on a bright part."""
        if frame.deep_colour is None or self.colour_bits is None or not self.uses_colour:
            return None
        brightest = frame.deep_colour.max(axis=2)
        if np.count_nonzero(brightest > (1 << self.colour_bits) - 1) <= MAX_HOT_PIXELS:
            return None
        found = f"the picture has values up to {brightest.max()}, but the recipe was made for {self.colour_bits} bits"
        return f"{found}; calibrate again, with --bits if the good pictures are dark"

    def detect(self, frame: Frame) -> Detections:
        frame = self.conformed(frame)
        if why := self.mismatch(frame):
            return Detections(trouble=Finding(Reason.WRONG_CAMERA, why))
        if self.uses_colour and self.uses_depth and abs(frame.skew_s) > MAX_SKEW_S:
            apart = f"colour and depth were exposed {abs(frame.skew_s) * 1000:.0f} ms apart"
            return Detections(trouble=Finding(Reason.OUT_OF_STEP, apart))
        coarse = self.coarse_grid(frame)
        survey = self.scene.survey(self, coarse)
        occupied = any(part.whole and not part.flaw for part in survey.parts)
        if trouble := self.health.trouble(coarse, survey.rise_mm, survey.bare, occupied):
            return Detections(trouble=trouble)
        foreign = self._foreign_finder.find(frame, coarse, survey) if self._foreign_finder else ()
        return Detections(tuple(with_neighbours(part, foreign) for part in survey.parts), foreign=foreign)

    @cached_property
    def _foreign_finder(self) -> ForeignFinder | None:
        if self.belt is None:
            return None
        background = self.background or assumed_background(self, self.belt, self.health, self.cutter)
        return ForeignFinder(self, self.belt, background)

    def crop(self, frame: Frame, part: Part) -> Crop:
        return self.cut(self.posed(frame, part))

    def posed(self, frame: Frame, part: Part) -> Posed:
        """With the colour moved onto the shape, by the usual slip or else by the one that this part shows."""
        frame = self.conformed(frame)
        slip_mm = np.array(self.cutter.slip_mm)
        patch = patch_of(self, self.scene, frame, part, self.cutter, slip_mm)
        pose, left_over_mm = self.cutter.pose_and_slip(patch, part.ways)
        if np.hypot(*left_over_mm) > self.cutter.steady_mm:  # a rough figure, but one that costs next to nothing
            measured_mm = measure_slip(self, frame, part, self.cutter.reach)
            if measured_mm is not None and is_slip(self, part, measured_mm - slip_mm):
                slip_mm = measured_mm if is_slip(self, part, measured_mm) else np.zeros(2)
                patch = patch_of(self, self.scene, frame, part, self.cutter, slip_mm)
                pose, _ = self.cutter.pose_and_slip(patch)
        return Posed(frame, part, patch, pose, slip_mm)

    def cut(self, posed: Posed) -> Crop:
        measures = measures_of(posed.patch, raised=posed.part.height_mm > 0)
        crop = self.cutter.cut(posed.patch, posed.pose)
        return replace(crop, slip_mm=float(np.hypot(*posed.slip_mm)), label=posed.frame.label, measures=measures)

    def flaw(self, part: Part, crop: Crop) -> Flaw | None:
        """What stops a part whatever its score."""
        breach = self.limits.breach(part) if self.limits else None
        if not breach and crop.slip_mm > self.cutter.max_slip_mm:  # what seems to lie beside it is its own colour
            return Flaw(Reason.OUT_OF_STEP, f"colour and shape lie {crop.slip_mm:.1f} mm apart")
        if flaw := part.flaw or breach:
            return flaw
        if part.ways and (degrees := degrees_apart(crop.degrees, part.ways)) > SAME_WAY_DEGREES:
            return Flaw(Reason.BADLY_SEATED, f"the part in nest {part.nest} is turned by {degrees:.0f} degrees")
        return self.limits.breach_of(crop.measures) if self.limits else None


def patch_of(optics: Optics, scene: Scene, frame: Frame, part: Part, cutter: Cutter, slip_mm: Array) -> Patch:
    """The pixels around a part, cleared of all that is not the part."""
    patch = Patch.around(optics, frame, part, cutter.reach, slip_mm)
    return scene.cleared(optics, patch, part, cutter.colours)
