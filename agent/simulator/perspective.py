"""Parts of exact size in true perspective: each ray is followed until it meets a top, a side or the belt.

`render` lays parts into the picture at one scale, which is quick but gives them no true length.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.camera.lens import Window
from depthgate.models.frame import Frame
from depthgate.models.geometry.plane import Plane

from .canvas import Rng, blur, inside_box, noise
from .families import Colour
from .render import LAMP, Grain, SimulatedCamera, Surface, cliffs, expose, flicker

RAYS_PER_PIXEL = 3  # along each axis
WALL_STEPS = 24  # at which a ray is tried on its way down a side
GREY, BRASS, INK = (0.55, 0.57, 0.6), (0.75, 0.6, 0.22), (0.08, 0.1, 0.3)
INSERTS_MM = ((-22, -12), (22, -12), (-22, 12), (22, 12))


@dataclass(frozen=True)
class Prism:
    """A rounded rectangle that stands on the belt. With a corner of half its side, it is a cylinder."""

    length: float
    width: float
    top: float
    colour: Colour = GREY
    centre: tuple[float, float] = (0, 0)
    corner: float = 3
    draft: float = 0  # by which its sides lean inwards, for each mm of height
    holes: tuple["Prism", ...] = ()  # through it; only their outlines count

    @classmethod
    def cylinder(
        cls, diameter: float, top: float, colour: Colour = GREY, centre: tuple[float, float] = (0, 0)
    ) -> "Prism":
        return cls(diameter, diameter, top, colour, centre, diameter / 2)

    def inside(self, x: Array, y: Array, height: float) -> Array:
        """The distance inside it at this height; negative outside."""
        inside = inside_box(x - self.centre[0], y - self.centre[1], self.length / 2, self.width / 2, self.corner)
        for hole in self.holes:
            inside = np.minimum(inside, -hole.inside(x, y, 0))
        return inside - self.draft * height


class Solid(NamedTuple):
    """A part on the belt, measured from where the optical axis meets it."""

    prisms: Sequence[Prism]  # the first holds all the others, seen from above
    x_mm: float
    y_mm: float
    degrees: float


def exact_housing(length: float = 60, floor: float = 8, sunk_mm: Sequence[float] = (0, 0, 0, 0)) -> list[Prism]:
    """A moulding 40 mm wide, with a bore of 6 mm, three ribs, print, and four inserts that stand 3 mm proud."""
    body = Prism(length, 40, floor, corner=5, holes=(Prism.cylinder(6, 0, centre=(-3, 0)),))
    ribs = [Prism(2.2, 12, floor + 2.2, centre=(x, 0), corner=1) for x in (6, 12, 18)]
    stripes = [Prism(12, 1.4, floor + 0.01, INK, (-17, y), 0.3) for y in (-4, 0, 4)]
    inserts = [
        Prism.cylinder(8, floor + 3 - sunk, BRASS, centre) for centre, sunk in zip(INSERTS_MM, sunk_mm, strict=True)
    ]
    return [body, *ribs, *stripes, *inserts]


def belt_plane(camera: SimulatedCamera) -> Plane:
    normal = np.array([-camera.tilt[0], -camera.tilt[1], 1])
    length = float(np.linalg.norm(normal))
    return Plane(tuple((normal / length).tolist()), camera.distance_mm / length)


def pixel_of(solid: Solid, point: tuple[float, float, float], camera: SimulatedCamera) -> tuple[float, float]:
    """Where the picture shows a point of a part: its own x and y, and its height."""
    x, y, z = _to_camera(solid, camera) @ (*point, 1)
    column, row = camera.lens.project(x / z, y / z)
    return float(column), float(row)


def render_solids(scene: Iterable[Solid], camera: SimulatedCamera, rng: Rng) -> Frame:
    """Under the same lamp and with the same noise as `render`. The parts must not hide one another."""
    shape = camera.height, camera.width
    texture = 1 + 0.08 * noise(rng, 1, shape)
    radiance = np.array(camera.belt, np.float32) * (texture * _lit(LAMP[2]))[..., None]
    nearer_mm = np.zeros(shape, np.float32)
    for solid in scene:
        window = _window_of(solid.prisms, solid, camera)
        if window.width and window.height:
            _draw(solid, camera, window, radiance[window.slices()], nearer_mm[window.slices()])
    nothing = np.zeros(shape, np.float32)
    surface = Surface(radiance, nothing, blur(nearer_mm, 1.4), cliffs(nearer_mm, 3), nothing)
    return expose(surface, camera, flicker(rng), Grain.draw(rng, shape, camera.noise_mm))


def _draw(solid: Solid, camera: SimulatedCamera, window: Window, radiance: Array, nearer_mm: Array) -> None:
    """Into the window's radiance, and into how much nearer than the belt each of its pixels is."""
    rays = _Rays.through(window, solid, camera)
    heights = np.zeros(rays.x.shape, np.float32)
    shown = np.zeros((*heights.shape, 4), np.float32)  # radiance, and 1 on the part
    for prism in solid.prisms:
        x, y, width, height = _window_of([prism], solid, camera)
        if not (width and height):
            continue
        around = Window(*(RAYS_PER_PIXEL * side for side in (x - window.x, y - window.y, width, height))).slices()
        met_at, light = replace(rays, x=rays.x[around], y=rays.y[around]).meet(prism, solid.degrees)
        is_first = met_at > heights[around]
        np.maximum(heights[around], met_at, out=heights[around])
        lit = cv2.merge([*(light * np.float32(level) for level in prism.colour), np.ones_like(light)])
        shown[around] = cv2.copyTo(lit, is_first.view(np.uint8), shown[around].copy())
    pixels, pixel_heights = (cv2.resize(fine, window[2:], interpolation=cv2.INTER_AREA) for fine in (shown, heights))
    radiance[:] = radiance * (1 - pixels[..., 3:]) + pixels[..., :3]
    nearer_mm += pixel_heights / rays.camera[2] * camera.belt_mm[window.slices()]


@dataclass(frozen=True, eq=False)
class _Rays:
    """In a part's own coordinates."""

    x: Array  # where each meets the belt
    y: Array
    camera: tuple[float, float, float]

    @classmethod
    def through(cls, window: Window, solid: Solid, camera: SimulatedCamera) -> "_Rays":
        columns, rows = (
            start - 0.5 + (np.arange(count * RAYS_PER_PIXEL, dtype=np.float32) + 0.5) / RAYS_PER_PIXEL
            for start, count in ((window.x, window.width), (window.y, window.height))
        )
        x, y = camera.lens.rays(columns[None], rows[:, None])
        to_part = np.linalg.inv(np.vstack([_to_camera(solid, camera), (0, 0, 0, 1)]))[:3]
        along, across, up = (a * x + b * y + c for a, b, c, _ in to_part.tolist())
        from_x, from_y, from_height = to_part[:, 3].tolist()
        return cls(from_x - along * from_height / up, from_y - across * from_height / up, (from_x, from_y, from_height))

    def meet(self, prism: Prism, degrees: float) -> tuple[Array, Array]:
        """The height at which each ray meets the prism, or 0; and how brightly it is lit there."""
        at_top = prism.inside(*self._at(prism.top), prism.top)
        heights = np.where(at_top > 0, np.float32(prism.top), np.float32(0))
        light = np.full(heights.shape, _lit(LAMP[2]), np.float32)
        lean = np.hypot(self.x - self.camera[0], self.y - self.camera[1]) / self.camera[2]
        near = (at_top <= 0) & (at_top > -prism.top * (lean + prism.draft))
        side = replace(self, x=self.x[near], y=self.y[near])
        heights[near] = side._meet_side(prism)
        light[near] = side._light_on_side(prism, heights[near], degrees)
        return heights, light

    def _meet_side(self, prism: Prism) -> Array:
        levels = np.linspace(prism.top, 0, WALL_STEPS + 1)
        inside = np.array([prism.inside(*self._at(level), level) for level in levels.tolist()])
        first, ray = (inside > 0).argmax(0), np.arange(inside.shape[1])
        above, below = inside[first - 1, ray], inside[first, ray]
        share = np.divide(below, below - above, out=np.zeros_like(below), where=first > 0)
        return np.where(first > 0, levels[first] + share * prism.top / WALL_STEPS, 0)

    def _light_on_side(self, prism: Prism, heights: Array, degrees: float) -> Array:
        x, y = self._at(heights)
        here, nudge = prism.inside(x, y, 0), 0.05
        facing = np.arctan2(here - prism.inside(x, y + nudge, 0), here - prism.inside(x + nudge, y, 0))
        facing += math.radians(degrees)
        return _lit(np.cos(facing) * LAMP[0] + np.sin(facing) * LAMP[1] + prism.draft * LAMP[2])

    def _at(self, height: Array | float) -> tuple[Array, Array]:
        share = height / self.camera[2]
        return self.x + (self.camera[0] - self.x) * share, self.y + (self.camera[1] - self.y) * share


def _lit(towards_lamp: Array) -> Array:
    return np.asarray(0.62 + 0.38 * np.clip(towards_lamp, 0, 1))


def _to_camera(solid: Solid, camera: SimulatedCamera) -> Array:
    """(3, 4): from a part's own x, y, height and 1."""
    plane, angle = belt_plane(camera), math.radians(solid.degrees)
    along, across = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]]) @ plane.axes
    centre = np.array([0, 0, camera.distance_mm]) + np.array([solid.x_mm, solid.y_mm]) @ plane.axes
    return np.column_stack([along, across, -np.array(plane.normal), centre])


def _window_of(prisms: Sequence[Prism], solid: Solid, camera: SimulatedCamera) -> Window:
    """The pixels that may show these prisms."""
    corners = [
        pixel_of(solid, (prism.centre[0] + x * prism.length, prism.centre[1] + y * prism.width, height), camera)
        for prism in prisms
        for x in (-0.5, 0.5)
        for y in (-0.5, 0.5)
        for height in (0, prism.top)
    ]
    first, last = np.floor(np.min(corners, 0)).astype(int) - 1, np.ceil(np.max(corners, 0)).astype(int) + 2
    return Window(*first.tolist(), *(last - first).tolist()).inside(camera.width, camera.height)
