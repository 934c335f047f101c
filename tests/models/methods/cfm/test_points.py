import cv2
import numpy as np
import pytest

from depthgate.models.methods.cfm.points import RUN_PX, Blend, Cloud, bilinear, farthest_points

rng = np.random.default_rng(0)


@pytest.fixture(scope="module")
def scene():
    """A rough slope with a hole in it, and its cloud."""
    y, x = np.mgrid[:40, :56] * 4e-4
    xyz = np.dstack([x, y, x / 2 + rng.normal(0, 1e-4, x.shape)]).astype(np.float32)
    present = np.hypot(x - 0.01, y - 0.008) > 0.003
    return xyz, present, Cloud.of(xyz, present, 80, 12)


def applied(blend, tokens):
    return (tokens[blend.tokens] * blend.weights[..., None]).sum(1)


def test_each_centre_is_the_farthest_from_those_before_it():
    points = rng.random((300, 3))
    picked = farthest_points(points, 20)
    for count in range(1, 20):
        assert picked[count] == np.linalg.norm(points[:, None] - points[picked[:count]], axis=2).min(1).argmax()


def test_a_group_is_the_nearest_points_relative_to_its_centre(scene):
    xyz, present, cloud = scene
    apart = np.sort(np.linalg.norm(xyz[present] - cloud.centres[:, None], axis=2), axis=1)
    np.testing.assert_allclose(np.linalg.norm(cloud.groups, axis=2), apart[:, :12], atol=1e-8)


def test_a_pixel_takes_three_centres_by_inverse_square_and_is_then_smoothed(scene):
    xyz, present, cloud = scene
    tokens = rng.normal(size=(80, 3))
    squares = np.square(xyz[:, :, None] - cloud.centres).sum(3)
    weights = (squares <= np.sort(squares, axis=2)[..., 2:3]) / (squares + 1e-8)
    laid = weights / weights.sum(2, keepdims=True) @ tokens * present[..., None]
    smoothed = cv2.blur(laid, (3, 3), borderType=cv2.BORDER_CONSTANT)
    assert sorted(cloud.pixels.tolist()) == np.argwhere(present).tolist()
    np.testing.assert_allclose(applied(cloud.blend(cloud.pixels), tokens), smoothed[tuple(cloud.pixels.T)], atol=1e-5)


def test_colour_tokens_are_upsampled_bilinearly():
    tokens, pixels = rng.normal(size=(3, 5, 2)), np.argwhere(np.ones((24, 40)))
    ours = applied(bilinear(pixels, 8, (3, 5)), tokens.reshape(15, 2))
    np.testing.assert_allclose(ours.reshape(24, 40, 2), cv2.resize(tokens, (40, 24)), atol=1e-6)


def test_runs_hold_the_same_sums(scene):
    cloud, tokens = scene[2], rng.normal(size=(80, 3))
    blend = cloud.blend(cloud.pixels[: 50 * RUN_PX])
    picked, weights = blend.in_runs(80, blend.max_tokens_per_run())
    assert (weights.sum(1) > 0).all(1).any()  # one run has no token to spare
    np.testing.assert_allclose((weights @ tokens[picked.astype(int)]).reshape(-1, 3), applied(blend, tokens), atol=1e-5)


def test_a_run_that_needs_too_many_tokens_loses_the_faintest():
    tokens = np.arange(2 * RUN_PX).reshape(RUN_PX, 2)
    picked, weights = Blend(tokens, tokens.astype(np.float32)).in_runs(2 * RUN_PX, 48)
    assert sorted(picked[0]) == list(range(2 * RUN_PX - 48, 2 * RUN_PX))
    np.testing.assert_array_equal(weights[0].sum(0), picked[0])
