"""A simulated stereo camera: correlated noise, soft edges, occlusion shadows, and drop-outs on highlights.

`shade` lights a scene and `expose` photographs it. Neither knows how the parts came to be where they are.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.camera.lens import Lens, Window
from depthgate.models.frame import Frame

from .canvas import CELLS, MM_PER_CELL, Model, Rng, blur, noise, paint, ramp

LAMP = np.array([0.35, -0.3, 0.89], np.float32)
GLINT = np.array([0.3, -0.26, 0.918], np.float32)  # the normal that mirrors the lamp into the lens
# A pixel has no depth beside a higher cliff, or in a brighter highlight.
SHADOW_CLIFF_MM = 6.5
GLARE_HIGHLIGHT = 0.42


@dataclass(frozen=True)
class SimulatedCamera:
    width: int = 640
    height: int = 480
    focal: float = 600.0
    distance_mm: float = 230.0
    tilt: tuple[float, float] = (0.03, -0.045)
    noise_mm: float = 0.22
    unit_mm: float = 0.1
    belt: tuple[float, float, float] = (0.10, 0.16, 0.24)  # its colour

    @property
    def lens(self) -> Lens:
        return Lens(self.width, self.height, self.focal, self.focal, self.width / 2, self.height / 2)

    @property
    def px_per_mm(self) -> float:
        """At the top of a typical part."""
        return self.focal / (self.distance_mm - 8)

    @property
    def out_of_sight_mm(self) -> float:
        """How far from the centre a part has surely left the view."""
        return self.width / 2 / self.focal * self.distance_mm + CELLS * MM_PER_CELL * 0.75

    @cached_property
    def vignette(self) -> Array:
        x, y = self.lens.window_rays(Window(0, 0, self.width, self.height))
        falling_off: Array = 1 - 0.35 * (x**2 + y**2)
        return falling_off

    @cached_property
    def belt_mm(self) -> Array:
        x, y = self.lens.window_rays(Window(0, 0, self.width, self.height))
        return self.distance_mm / (1 - self.tilt[0] * x - self.tilt[1] * y)


class Placed(NamedTuple):
    """A part on the belt, measured from the centre of the view."""

    model: Model
    x_mm: float
    y_mm: float
    degrees: float


class Surface(NamedTuple):
    """A lit scene, before any camera noise. All are (H, W), but for `radiance`."""

    radiance: Array  # (H, W, 3)
    highlight: Array
    height_mm: Array  # as softly as stereo sees it
    cliff_mm: Array  # the rise just to the right, which hides a pixel from the second lens
    defect: Array


class Grain(NamedTuple):
    """The camera's noise in one frame. All are (H, W), but for `colour`."""

    colour: Array  # (H, W, 3)
    depth_mm: Array
    shadow: Array
    glare: Array

    @classmethod
    def draw(cls, rng: Rng, shape: tuple[int, int], noise_mm: float) -> "Grain":
        colour = 1.8 * rng.standard_normal((*shape, 3), dtype=np.float32)
        depth_mm = noise_mm * (0.85 * noise(rng, 2.2, shape) + 0.5 * noise(rng, 9, shape))
        return cls(colour, depth_mm, 1.2 * noise(rng, 2, shape), 0.03 * noise(rng, 2, shape))


def render(scene: Iterable[Placed], camera: SimulatedCamera, rng: Rng) -> tuple[Frame, Array]:
    """The frame, and its defect mask (uint8, 0 or 255)."""
    surface = shade(scene, camera, rng)
    brightness = flicker(rng)
    frame = expose(surface, camera, brightness, Grain.draw(rng, (camera.height, camera.width), camera.noise_mm))
    return frame, (surface.defect > 0.5).astype(np.uint8) * 255


def flicker(rng: Rng) -> float:
    """The lamp's brightness in one frame."""
    return rng.normal(1, 0.025)


def shade(scene: Iterable[Placed], camera: SimulatedCamera, rng: Rng) -> Surface:
    return light(*_lay_out(scene, camera, rng), camera)


def light(height: Array, albedo: Array, gloss: Array, defect: Array, camera: SimulatedCamera) -> Surface:
    dy, dx = np.gradient(blur(height, 0.7) * camera.px_per_mm)
    normal = np.dstack([-dx, -dy, np.ones_like(dx)]) / np.sqrt(dx**2 + dy**2 + 1)[..., None]
    cavity = np.clip((blur(height, 6) - height) / 9, 0, 0.5)
    lit = (0.62 + 0.38 * np.clip(normal @ LAMP, 0, 1)) * (1 - cavity)
    highlight = gloss * np.clip(normal @ GLINT, 0, 1) ** 60
    radiance = albedo * lit[..., None] + highlight[..., None]
    return Surface(radiance, highlight, blur(height, 1.4), cliffs(height, 3), defect)


def cliffs(height: Array, reach_px: int) -> Array:
    """The rise from each pixel to the one `reach_px` to its right."""
    return np.asarray(np.roll(height, -reach_px, axis=1) - height)


def expose(surface: Surface, camera: SimulatedCamera, brightness: float, grain: Grain) -> Frame:
    colour = blur(surface.radiance * cv2.merge([brightness * camera.vignette] * 3), 0.6)
    colour *= 255
    colour += grain.colour
    depth_mm = camera.belt_mm - surface.height_mm + grain.depth_mm
    in_shadow = surface.cliff_mm + grain.shadow > SHADOW_CLIFF_MM
    in_glare = surface.highlight + grain.glare > GLARE_HIGHLIGHT
    depth_mm[in_shadow | in_glare] = 0
    depth = np.rint(depth_mm / camera.unit_mm).astype(np.uint16)
    return Frame(colour.clip(0, 255, out=colour).astype(np.uint8), depth, camera.lens, camera.unit_mm)


def _lay_out(scene: Iterable[Placed], camera: SimulatedCamera, rng: Rng) -> tuple[Array, Array, Array, Array]:
    """Height, albedo, gloss and defects, in the camera's pixels."""
    size, shape = (camera.width, camera.height), (camera.height, camera.width)
    height = gloss = defect = np.zeros(shape, np.float32)
    albedo = np.array(camera.belt, np.float32) * (1 + 0.08 * noise(rng, 1, shape))[..., None]
    for part, x_mm, y_mm, degrees in scene:
        move = cv2.getRotationMatrix2D((CELLS / 2, CELLS / 2), degrees, MM_PER_CELL * camera.px_per_mm)
        move[:, 2] += np.array(size) / 2 - CELLS / 2 + np.array([x_mm, y_mm]) * camera.px_per_mm
        layers = (part.height, ramp(part.height), part.albedo, part.defect)
        top, cover, colour, wrong = (cv2.warpAffine(layer.astype(np.float32), move, size) for layer in layers)
        height, defect = np.maximum(height, top), np.maximum(defect, wrong)
        gloss, albedo = np.maximum(gloss, cover * part.gloss), paint(albedo, cover, colour)
    return height, albedo, gloss, defect
