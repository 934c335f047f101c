"""One stamped exposure of colour and depth."""

import time
from dataclasses import dataclass, field, replace

import numpy as np

from .arrays import Array
from .camera.lens import Lens, Window
from .camera.pixels import eight_bit, is_near_size, resized
from .camera.registration import Rig, register


@dataclass(frozen=True, eq=False)
class Frame:
    """Colour, depth or both. Pixels are always the colour camera's, or the depth camera's when it is alone."""

    colour: Array | None  # (H, W, 3) uint8, RGB
    depth: Array | None = None  # (H, W) uint16 or float32, in `depth_unit_mm`; 0 where missing; raw with a `rig`
    lens: Lens | None = None  # needed with depth
    depth_unit_mm: float = 1.0
    name: str = ""  # the file's stem, or the frame's number
    origin: str = "frame"  # the file or camera, for messages
    exposed_s: float = field(default_factory=time.monotonic)  # the earlier of the two exposures, on time.monotonic
    rig: Rig | None = None  # set when `depth` is in the depth sensor's own pixels: read it through `depth_mm`
    skew_s: float = 0.0  # by which colour was exposed after depth; 0 where the source does not say
    label: str | None = None  # what the PLC says that its parts are
    camera_serial: str | None = None  # of the live camera that took it; None for a file or a simulation
    # (H, W, 3) uint16, as a 16-bit file holds it. `colour` is then the reader's guess, until `conformed` settles it.
    deep_colour: Array | None = None
    is_video: bool = False  # it has been through a video codec
    number: int | None = None  # the camera's own count, which shows lost frames; None where only `name` has one

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        if self.rig and self.lens and self.colour is None:
            return self.lens.width, self.lens.height
        image = self.depth if self.colour is None else self.colour
        return (0, 0) if image is None else (image.shape[1], image.shape[0])

    @property
    def size_bytes(self) -> int:
        """The memory that its pixels take."""
        return sum(image.nbytes for image in (self.colour, self.depth, self.deep_colour) if image is not None)

    def conformed(self, size: tuple[int, int], colour_bits: int | None, keep_scale: bool) -> "Frame":
        """With its colour in 8 bits, and at this size if it has no depth and is nearly that large."""
        needs_resizing = self.size != size and self.depth is None and is_near_size(self.size, size)
        if self.colour is None or (self.deep_colour is None and not needs_resizing):
            return self
        colour = self.colour
        if self.deep_colour is not None and colour_bits:
            colour = eight_bit(self.deep_colour, colour_bits)
        if needs_resizing:
            return replace(self, colour=resized(colour, size, keep_scale), deep_colour=None, lens=None)
        return replace(self, colour=colour, deep_colour=None)

    def depth_mm(self, window: Window, step: int = 1) -> Array:
        """Depth at `window.slices(step)`, registered to colour: float32 mm, 0 where missing."""
        if self.depth is None:
            raise ValueError(f"{self.origin} has no depth")
        if self.rig and self.lens:
            return register(self.depth, self.depth_unit_mm, self.rig, self.lens, window, step)
        depth = self.depth[window.slices(step)].astype(np.float32)
        depth *= np.float32(self.depth_unit_mm)
        return depth if self.depth.dtype == np.uint16 else np.nan_to_num(depth, copy=False, posinf=0, neginf=0)
