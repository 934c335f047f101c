import numpy as np
import pytest

from depthgate.models.camera.pixels import resized


@pytest.mark.parametrize("keep_scale", [True, False])
@pytest.mark.parametrize("size", [(96, 63), (104, 58)])
def test_resizing_leaves_no_row_or_column_out(size, keep_scale):
    for x, y in [(0, 0), (99, 59), (98, 58), (97, 0), (93, 30)]:
        speck = np.zeros((60, 100, 3), np.uint8)
        speck[y, x] = 255
        assert resized(speck, size, keep_scale).max() > 60


def test_keeping_the_scale_moves_no_pixel_away_from_the_far_edges():
    picture = np.random.default_rng(0).integers(0, 256, (60, 100, 3), np.uint8)
    fitted = resized(picture, (96, 63), keep_scale=True)
    assert fitted.shape == (63, 96, 3)
    assert np.array_equal(fitted[:57, :92], picture[:57, :92])
