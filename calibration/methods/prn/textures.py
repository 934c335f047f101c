"""What simulated defects are made of: Perlin masks, foreign textures, and changes of colour."""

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

MAX_TEXTURES, TEXTURE_PX = 300, 256  # pictures that are held, and their side; together 60 MB
MAX_FOLDER_DEPTH = 4  # links may lead round in a circle
LINE_CHANCE, MIN_LINE_SQUARE_PX = 0.35, 24  # of a mask being a thin line, in a square large enough to hold one
BLOTCH_LEVEL = 0.45  # of the noise and its round envelope together, over which a pixel is in the blotch


def log_uniform(rng: Generator, least: float, most: float) -> float:
    """Evenly in the logarithm, so that small is as likely as large."""
    return float(least * (most / least) ** rng.random())


def perlin(rng: Generator, side: int, periods: tuple[float, float]) -> Array:
    """(side, side) gradient noise from about -1 to 1, with so many periods down and across."""
    y, x = (np.linspace(0, count, side, dtype=np.float32) + np.float32(rng.random()) for count in periods)
    angles = rng.uniform(0, 2 * np.pi, (int(y[-1]) + 2, int(x[-1]) + 2)).astype(np.float32)

    down, down_offsets = _lattice_weights(y, angles.shape[0])
    across, across_offsets = _lattice_weights(x, angles.shape[1])
    return np.asarray(1.4 * (down_offsets @ np.sin(angles) @ across.T + down @ np.cos(angles) @ across_offsets.T))


def _lattice_weights(places: Array, lines: int) -> tuple[Array, Array]:
    """(places, lines): how much each line of the lattice counts at each place, and that times the offset from it."""
    offsets = places[:, None] - np.arange(lines, dtype=np.float32)
    near = np.maximum(1 - np.abs(offsets), 0)
    fade = near**3 * (near * (6 * near - 15) + 10)  # Perlin's smootherstep
    return fade, fade * offsets


def perlin_mask(rng: Generator, side: int) -> Array:
    """(side, side) float32: blotches or a thin line, at any angle."""
    y, x = np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    envelope = 1 - x * x - y * y  # 1 in the middle, and 0 on the circle that fits the square
    is_line = side > MIN_LINE_SQUARE_PX and rng.random() < LINE_CHANCE
    mask = _line(rng, side, y) if is_line else _blotches(rng, side, y, envelope)
    middle = (side - 1) / 2
    turn = cv2.getRotationMatrix2D((middle, middle), rng.uniform(0, 360), 1)
    return cv2.warpAffine(np.where(envelope > 0, mask, 0).astype(np.float32), turn, (side, side))


def _line(rng: Generator, side: int, y: Array) -> Array:
    """A crack or a scratch: the contour of the noise that runs across through the middle."""
    bends = perlin(rng, side, (1, 1)) * rng.uniform(0.1, 0.8)
    wiggles = perlin(rng, side, (6, 6)) * rng.uniform(0, 0.08)
    noise = bends + wiggles
    below = noise - noise[side // 2, side // 2] + y > 0
    width_px = int(rng.integers(2, 6))
    return cv2.morphologyEx(below.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((width_px, width_px)))


def _blotches(rng: Generator, side: int, y: Array, envelope: Array) -> Array:
    noise = perlin(rng, side, (log_uniform(rng, 1, 5), log_uniform(rng, 1, 5)))
    raggedness = rng.uniform(0.3, 1.2)
    flattening = log_uniform(rng, 0.1, 10)
    return np.asarray(noise * raggedness + envelope - y * y * flattening > BLOTCH_LEVEL)


def recoloured(rng: Generator, colour: Array) -> Array:
    """Equalised, posterised, sharpened or blurred, or with another contrast."""
    image = Image.fromarray(colour)
    changes = (
        lambda: Image.blend(image, ImageOps.equalize(image), rng.uniform(0.1, 0.4)),
        lambda: ImageOps.posterize(image, int(rng.integers(4, 7))),
        lambda: ImageEnhance.Sharpness(image).enhance(rng.uniform(0.3, 2.5)),
        lambda: ImageEnhance.Contrast(image).enhance(log_uniform(rng, 0.7, 1.4)),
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
        files = _pictures_below(Path(folder))
        if not files:
            raise InputError(f"--textures {folder}: holds no PNG, JPEG, BMP or TIFF pictures")
        colours = (read_colour(file) for file in evenly(files, MAX_TEXTURES))
        return cls(
            tuple(cv2.resize(colour, (TEXTURE_PX, TEXTURE_PX), interpolation=cv2.INTER_AREA) for colour in colours)
        )

    def draw(self, rng: Generator, side: int) -> Array:
        """(side, side, 3) uint8"""
        if not self.pictures:
            return _procedural(rng, side)
        centre = tuple(rng.uniform(0, TEXTURE_PX, 2))
        turn = cv2.getRotationMatrix2D(centre, rng.uniform(0, 360), log_uniform(rng, 0.5, 1.5))
        picture = self.pictures[rng.integers(len(self.pictures))]
        return recoloured(rng, cv2.warpAffine(picture, turn, (side, side), borderMode=cv2.BORDER_REFLECT))


def _pictures_below(folder: Path, depth: int = MAX_FOLDER_DEPTH) -> list[Path]:
    paths = entries(folder)
    below = [file for path in paths if depth and path.is_dir() for file in _pictures_below(path, depth - 1)]
    return [path for path in paths if path.suffix.lower() in SUFFIXES and path.is_file()] + below


def _procedural(rng: Generator, side: int) -> Array:
    """Clouds, veins or flakes between two colours."""
    down, across = side / log_uniform(rng, 6, 60), side / log_uniform(rng, 6, 60)  # periods of 6 to 60 pixels
    roughness = rng.uniform(0.2, 0.9)
    clouds = sum(perlin(rng, side, (down * 2**octave, across * 2**octave)) * roughness**octave for octave in range(3))
    veins = np.sin(clouds * rng.uniform(3, 10))
    flakes = np.tanh(clouds * 8)
    pattern = np.asarray((clouds, veins, flakes)[rng.integers(3)])
    mean_colour = rng.uniform(0, 255) + rng.normal(0, 40, 3)
    contrast = log_uniform(rng, 5, 110) * rng.normal(1, 0.3, 3)
    return np.asarray(np.clip(mean_colour + pattern[..., None] * contrast, 0, 255), np.uint8)
