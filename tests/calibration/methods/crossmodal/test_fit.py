import pytest

from depthgate.calibration.calibrate import Options
from depthgate.calibration.datasets import read_samples
from depthgate.calibration.methods.crossmodal.fit import check_for
from depthgate.calibration.view import view_for


@pytest.mark.parametrize(("resolution", "token_px"), [(None, 28), (154, 14)])
def test_tiny_has_large_tokens_only_where_the_crop_holds_enough_of_them(cookie_set, resolution, token_px):
    samples = read_samples(cookie_set)
    view = view_for(samples.good[:8], samples.empty[:2], Options(resolution=resolution))
    assert check_for(view, "tiny").settings.token_px == token_px
