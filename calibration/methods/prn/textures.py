"""What made defects are made of: Perlin masks, foreign textures, and changes of colour."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageEnhance, ImageOps

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError

from ...datasets.images import SUFFIXES, read_colour
from ...datasets.listing import entries
from ...view import evenly

MAX_TEXTURES, SIDE = 300, 256


def between(rng: Generator, least: float, most: float) -> float:
    """Evenly in the logarithm, so that small is as likely as large."""
    return float(least * (most / least) ** rng.random())


def perlin(rng: Generator, side: int, periods: tuple[float, float]) -> Array:
    """(side, side) gradient noise from about -1 to 1, with so many periods down and across."""
    y, x = (np.linspace(0, count, side, dtype=np.float32) + np.float32(rng.random()) for count in periods)
    angles = rng.uniform(0, 2 * np.pi, (int(y[-1]) + 2, int(x[-1]) + 2)).astype(np.float32)

    def pulls(places: Array, corners: int) -> tuple[Array, Array]:
        """How much each lattice line counts at each place, and that times the way from it."""
        apart = places[:, None] - np.arange(corners, dtype=np.float32)
        near = np.maximum(1 - np.abs(apart), 0)
        fade = near**3 * (near * (6 * near - 15) + 10)
        return fade, fade * apart

    (down, down_way), (across, across_way) = pulls(y, angles.shape[0]), pulls(x, angles.shape[1])
    return np.asarray(1.4 * (down_way @ np.sin(angles) @ across.T + down @ np.cos(angles) @ across_way.T))


def perlin_mask(rng: Generator, side: int) -> Array:
    """(side, side) float32: blotches, or a thin line along a contour of the noise, such as a crack or a scratch."""
    y, x = np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    middle = 1 - x * x - y * y
    if side > 24 and rng.random() < 0.35:
        noise = perlin(rng, side, (1, 1)) * rng.uniform(0.1, 0.8) + perlin(rng, side, (6, 6)) * rng.uniform(0, 0.08)
        edge = (noise - noise[side // 2, side // 2] + y > 0).view(np.uint8)
        mask = cv2.morphologyEx(edge, cv2.MORPH_GRADIENT, np.ones((int(rng.integers(2, 6)),) * 2)) * (middle > 0)
    else:
        noise = perlin(rng, side, (between(rng, 1, 5), between(rng, 1, 5)))
        mask = noise * rng.uniform(0.3, 1.2) + middle - y * y * between(rng, 0.1, 10) > 0.45
        mask &= middle > 0
    turn = cv2.getRotationMatrix2D(((side - 1) / 2,) * 2, rng.uniform(0, 360), 1)
    return cv2.warpAffine(mask.astype(np.float32), turn, (side, side))


def recoloured(rng: Generator, colour: Array) -> Array:
    """Equalised, posterised, sharpened or blurred, or with another contrast."""
    image = Image.fromarray(colour)
    changes = (
        lambda: Image.blend(image, ImageOps.equalize(image), rng.uniform(0.1, 0.4)),
        lambda: ImageOps.posterize(image, int(rng.integers(4, 7))),
        lambda: ImageEnhance.Sharpness(image).enhance(rng.uniform(0.3, 2.5)),
        lambda: ImageEnhance.Contrast(image).enhance(between(rng, 0.7, 1.4)),
    )
    return np.array(changes[rng.integers(len(changes))]())


@dataclass(frozen=True, eq=False)
class Textures:
    """Pictures of things that are not the part. With none, they are made of noise."""

    pictures: tuple[Array, ...] = ()

    @classmethod
    def read(cls, folder: str | None) -> "Textures":
        """An even choice from the folder and those below it, as DTD has one for each kind."""
        if folder is None:
            return cls()
        if not Path(folder).is_dir():
            raise InputError(f"--textures {folder}: is not a folder")
        if not (files := _pictures_below(Path(folder))):
            raise InputError(f"--textures {folder}: holds no PNG, JPEG, BMP or TIFF pictures")
        colours = (read_colour(file) for file in evenly(files, MAX_TEXTURES))
        return cls(tuple(cv2.resize(one, (SIDE, SIDE), interpolation=cv2.INTER_AREA) for one in colours))

    def draw(self, rng: Generator, side: int) -> Array:
        """(side, side, 3) uint8"""
        if not self.pictures:
            return _procedural(rng, side)
        turn = cv2.getRotationMatrix2D(tuple(rng.uniform(0, SIDE, 2)), rng.uniform(0, 360), between(rng, 0.5, 1.5))
        picture = self.pictures[rng.integers(len(self.pictures))]
        return recoloured(rng, cv2.warpAffine(picture, turn, (side, side), borderMode=cv2.BORDER_REFLECT))


def _pictures_below(folder: Path, depth: int = 4) -> list[Path]:
    """The depth is bounded, as links may lead round in a circle."""
    paths = entries(folder)
    below = [file for path in paths if depth and path.is_dir() for file in _pictures_below(path, depth - 1)]
    return [path for path in paths if path.suffix.lower() in SUFFIXES and path.is_file()] + below


def _procedural(rng: Generator, side: int) -> Array:
    """Clouds, veins or flakes between two colours."""
    periods = side / between(rng, 6, 60), side / between(rng, 6, 60)
    rough = rng.uniform(0.2, 0.9)
    noise = sum(perlin(rng, side, (periods[0] * 2**n, periods[1] * 2**n)) * rough**n for n in range(3))
    mix = (noise, np.sin(noise * rng.uniform(3, 10)), np.tanh(noise * 8))[rng.integers(3)]
    middle = rng.uniform(0, 255) + rng.normal(0, 40, 3)
    swing = between(rng, 5, 110) * rng.normal(1, 0.3, 3)
    return np.asarray(np.clip(middle + np.asarray(mix)[..., None] * swing, 0, 255), np.uint8)
