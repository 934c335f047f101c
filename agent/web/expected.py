"""A good part, to hold a recorded one against."""

from functools import lru_cache
from pathlib import Path

from depthgate.calibration.taught import frame_of
from depthgate.models.recipe import Recipe
from depthgate.models.taught import PicturesOnDisk

from .pictures import Pictures, crop_pictures

MAX_CACHED = 8  # recipes


@lru_cache(MAX_CACHED)
def good_part_pictures(file: Path, sha: str) -> Pictures:
    """The first that the recipe was taught from, or else their median. The `sha` tells versions of a file apart."""
    contents = Recipe.without_weights(file)
    view = contents.view
    for taught in contents.taught.frames[:1]:
        recipe = Recipe(**vars(contents), pictures=PicturesOnDisk(file, tuple(taught.pictures.values())))
        frame = frame_of(recipe, taught)
        if part := next((part for part in view.detect(frame).parts if part.whole), None):
            crop = view.crop(frame, part)
            return crop_pictures(view, crop.colour, crop.shape)
    return crop_pictures(view, view.cutter.usual_colour, view.cutter.usual_shape)
