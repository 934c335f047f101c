"""What a calibration gives back, whatever its method."""

from dataclasses import dataclass

from depthgate.models.frame import Frame
from depthgate.models.geometry.crop import Crop
from depthgate.models.recipe import Recipe

from .gather import LeftOut


@dataclass(frozen=True, eq=False)
class Calibration:
    """A recipe, and what a person needs to see that it was made right."""

    recipe: Recipe
    frame: Frame  # one that shows a part
    crops: tuple[Crop, ...]  # of a few good parts
    left_out: tuple[LeftOut, ...]

    @property
    def summary(self) -> tuple[str, ...]:
        return self.recipe.made.summary
