"""Learning the one size and the one depth of values that a recipe brings its pictures to."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

from depthgate.models.camera.pixels import SIZE_TOLERANCE, bits_for
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame

MAX_SPARE_BITS = 2  # pictures that stay under a sixteenth of a range were not taken with it


@dataclass(frozen=True)
class PictureFormat:
    size: tuple[int, int]
    colour_bits: int | None

    @classmethod
    def of(cls, sample: Sequence[Frame], good: Sequence[Frame], likely_bits: int | None) -> "PictureFormat":
        """`sample` is a few of the good frames. All of them are read only if some of it has over 8 bits."""
        size = median_low(frame.size[0] for frame in sample), median_low(frame.size[1] for frame in sample)
        if all(frame.deep_colour is None for frame in sample):
            return cls(size, likely_bits)
        return cls(size, colour_bits_of(good, likely_bits))

    def applied(self, frame: Frame) -> Frame:
        frame = frame.conformed(self.size, self.colour_bits, keep_scale=True)
        if frame.size != self.size:
            sizes = "is {}x{}, but the other frames are {}x{}".format(*frame.size, *self.size)
            raise InputError(
                f"{frame.origin}: {sizes}; only pictures without depth may differ, by {SIZE_TOLERANCE:.0%}"
            )
        return frame


def colour_bits_of(frames: Sequence[Frame], likely_bits: int | None) -> int:
    """`likely_bits` if these could be dark pictures of so many, and otherwise what the brightest value needs."""
    needed = bits_for(max(int(frame.deep_colour.max()) for frame in frames if frame.deep_colour is not None))
    return likely_bits if likely_bits and 0 <= likely_bits - needed <= MAX_SPARE_BITS else needed
