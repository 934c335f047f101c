import pytest

from depthgate.calibration.calibrate import Options
from depthgate.calibration.datasets import read_samples
from depthgate.calibration.methods.crossmodal.fit import MIN_TOKENS, check_for
from depthgate.calibration.view import view_for


@pytest.mark.parametrize(("resolution", "token_px"), [(None, [28]), (168, range(15, 28)), (112, [14, 15])])
def test_tiny_keeps_enough_tokens_on_a_small_crop(cookie_set, resolution, token_px):
    samples = read_samples(cookie_set)
    view = view_for(samples.good[:8], samples.empty[:2], Options(resolution=resolution))
    settings = check_for(view, "tiny").settings
    assert settings.token_px in token_px
    assert settings.tokens >= MIN_TOKENS
