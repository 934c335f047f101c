"""Picture files as people save them, decoded to the arrays of a frame."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import tifffile
from PIL import Image, UnidentifiedImageError

from depthgate.models.arrays import Array
from depthgate.models.camera.pixels import bits_for, eight_bit
from depthgate.models.errors import InputError, first_line

TIFF_SUFFIXES = {".tif", ".tiff"}
SUFFIXES = {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".dib", ".webp", ".gif", ".pgm", ".ppm", ".pnm"}
SUFFIXES |= TIFF_SUFFIXES
FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF", "PPM")  # by Pillow's names
LARGEST_FRAME_PX = 80_000_000  # industrial area cameras commonly end at 65 megapixels
TOO_LARGE = f"is larger than the largest frame, {LARGEST_FRAME_PX // 1_000_000} megapixels"
DEEP_GREY = ("I;16", "I;16B", "I;16L", "I", "F")  # Pillow's modes for one channel of over 8 bits
BITS_PER_SAMPLE, PLANAR_CONFIGURATION = 258, 284  # TIFF tags
SEPARATE_PLANES = 2

# Pillow warns of sizes that are refused here anyway, and a refusal is one line.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def read_picture(path: Path) -> Array:
    """(H, W, 3) RGB: uint8, or uint16 from a file of over 8 bits. Alpha is dropped, and grey is repeated."""
    with _opened(path) as image:
        _require_one_picture(path, image)
        if image.mode == "F":
            raise InputError(f"{path}: holds floating-point values, not colours; depth files go in depth/")
        if image.mode in DEEP_GREY:
            grey = np.asarray(image).clip(0, 65535).astype(np.uint16)
            return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
        if _has_deep_channels(image):
            return _deep_channels(path, image)
        if image.mode == "RGB":
            return np.array(image)
        return cv2.cvtColor(np.asarray(image.convert("RGBA")), cv2.COLOR_RGBA2RGB)


def read_colour(path: Path) -> Array:
    """(H, W, 3) uint8 RGB, for a picture that no recipe judges. Its own brightest value tells how many bits it has."""
    picture = read_picture(path)
    return picture if picture.dtype == np.uint8 else eight_bit(picture, bits_for(int(picture.max())))


def read_depth_picture(path: Path) -> Array:
    """(H, W) of 16 or 32 bits, as it is stored."""
    with _opened(path) as image:
        if image.mode in DEEP_GREY:
            return np.asarray(image)
        if _has_deep_channels(image):
            channels = _deep_channels(path, image)
            if (channels == channels[..., :1]).all():
                return channels[..., 0]
    raise InputError(f"{path}: is an 8-bit or colourised picture of depth; save the camera's own 16-bit values")


def read_mask(path: Path) -> Array:
    """(H, W) bool: true wherever the picture is neither black nor transparent."""
    with _opened(path) as image:
        if image.format == "JPEG":  # it rings around every edge
            grey = np.asarray(image.convert("L"))
            return np.asarray(grey > grey.max() // 2)
        if image.mode in (*DEEP_GREY, "L", "1"):
            return np.asarray(np.asarray(image) != 0)
        pixels = np.asarray(image.convert("RGBA"))
        return np.asarray(pixels[..., :3].any(axis=2) & (pixels[..., 3] != 0))


def is_deep(path: Path) -> bool:
    """Whether a picture has over 8 bits, by its header."""
    with _opened(path) as image:
        return image.mode in DEEP_GREY or _has_deep_channels(image)


def is_deep_grey(path: Path) -> bool:
    """Whether a picture has one channel of over 8 bits, as depth has."""
    with _opened(path) as image:
        return image.mode in DEEP_GREY


def encoded(pixels: Array, suffix: str) -> bytes:
    """A file's bytes, from RGB, grey or depth."""
    pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels
    return cv2.imencode(suffix, pixels)[1].tobytes()


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Turns whatever a decoder raises into one line that names the file."""
    try:
        yield
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"{path}: {TOO_LARGE}") from None
    except UnidentifiedImageError:
        raise InputError(f"{path}: is not a PNG, JPEG, BMP, TIFF, WebP, GIF or PNM picture") from None
    except Exception as error:  # a damaged file makes a decoder raise almost anything
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or first_line(error)}") from None


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    """The picture, with only its header read so far."""
    with decoding(path), Image.open(path, formats=FORMATS) as image:
        if image.width * image.height > LARGEST_FRAME_PX:
            raise InputError(f"{path}: {TOO_LARGE}")
        yield image


def _require_one_picture(path: Path, image: Image.Image) -> None:
    """Only the first page of a stack would be inspected. A smaller second page is a thumbnail, and a phone's JPEG
    may hold a second view of the same scene."""
    if image.format == "MPO" or not getattr(image, "is_animated", False):
        return
    size = image.size
    image.seek(1)
    if image.size == size:
        raise InputError(f"{path}: holds several pictures; save each in a file of its own")
    image.seek(0)


def _has_deep_channels(image: Image.Image) -> bool:
    """Whether it has several channels of 16 bits, which Pillow would cut to 8."""
    if image.format == "TIFF":
        return bool(np.max(image.getexif().get(BITS_PER_SAMPLE, 8)) > 8)
    if image.format not in ("PNG", "PPM"):
        return False
    _, _, _, layout = image.tile[0]  # type: ignore[attr-defined]
    if isinstance(layout, tuple):  # a PPM's mode and its largest value
        return isinstance(layout[-1], int) and layout[-1] > 255
    return ";16" in layout


def _deep_channels(path: Path, image: Image.Image) -> Array:
    """(H, W, 3) uint16 RGB."""
    if image.format == "TIFF" and image.getexif().get(PLANAR_CONFIGURATION) == SEPARATE_PLANES:
        return np.dstack(list(tifffile.imread(path, key=0)[:3]))  # OpenCV scrambles these
    image.load()  # a damaged file raises here, where OpenCV would print
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    bgr = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    if bgr is None or bgr.dtype != np.uint16:
        raise InputError(f"{path}: its channels are not of 8 or 16 bits")
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
