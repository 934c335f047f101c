"""Each quick function beside the numpy that it stands for."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from depthgate.models.geometry.optics import CoarseGrid, every
from depthgate.models.numeric import mean_colour, median, median_colour
from depthgate.models.scenes.masks import faded

sides = st.integers(1, 40)


def picture(rows, columns):
    return np.random.default_rng([rows, columns]).integers(0, 256, (rows, columns, 3), np.uint8)


@given(sides, sides)
def test_medians_and_means_of_masked_pixels_are_numpys(rows, columns):
    colour = picture(rows, columns)
    mask = colour[..., 0] >= colour[0, 0, 0]
    assert median(colour[mask]) == np.median(colour[mask])
    assert median_colour(colour, mask).tolist() == np.median(colour[mask], axis=0).tolist()
    assert mean_colour(colour, mask.view(np.uint8)) == pytest.approx(colour[mask].mean(0))


@given(sides, sides)
def test_fading_is_exact_at_either_end_and_a_mix_between(rows, columns):
    colour, plain = picture(rows, columns), (255, 40, 1)
    kept = colour[..., 1] // 51 * 51
    error = np.abs(faded(colour, kept, plain) - (plain + (colour - np.array(plain)) * (kept[..., None] / 255)))
    assert error.max() < 1.2
    assert not error[(kept == 0) | (kept == 255)].any()


@given(sides, sides, st.integers(1, 9))
def test_a_cells_mean_colour_counts_each_of_its_pixels(rows, columns, step):
    pixels = picture(rows * step + 3, columns * step + 3)[3:, 3:]
    means = CoarseGrid(every(pixels, step), None, pixels).mean_colour(step)
    assert np.abs(means - pixels.reshape(rows, step, columns, step, 3).mean((1, 3))).max() <= 1
