"""What a study needs of a method. Each studied method's module has a `subject_for(fit_input, variants)`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from depthgate.models.arrays import Array
from depthgate.models.geometry.crop import Crop

from .plan import Variant


@dataclass(frozen=True, eq=False)
class Errors:
    """The errors of one variant's mappings on one crop. A place is a token or a pixel, as the method has it."""

    colour: Array  # (places,) between the colour features and their prediction: the paper's Ψ2D
    shape: Array  # and Ψ3D
    drawn: Callable[[Array], Array]  # from a value at each place to a blurred map, in cells of `cell_px` crop pixels
    cell_px: int
    features: Callable[[], list[tuple[Array, Array]]]  # (places, width) seen and predicted, of colour and of shape
    places: Array  # (places, 2) rows and columns
    grid: tuple[int, int]  # how many rows and columns cover the crop
    whole: Array | None = None  # the method's own map, where it has more terms than the paper's


class Subject(Protocol):
    def read(self, crop: Crop) -> dict[Variant, Errors]:
        """By every variant, from one pass through the encoders."""
