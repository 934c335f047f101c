import numpy as np
import pytest
import torch

from depthgate.calibration.methods.training import LEADERS, farthest_first


def one_at_a_time(points, count):
    gaps, picked = np.full(len(points), np.inf), [0]
    while len(picked) < count:
        gaps = np.minimum(gaps, np.linalg.norm(points - points[picked[-1]], axis=1))
        picked.append(int(gaps.argmax()))
    return picked


@pytest.mark.parametrize(("points", "width"), [(40, 3), (5 * LEADERS, 2), (5 * LEADERS, 24)])
def test_picking_in_batches_gives_the_greedy_picks_in_their_order(points, width):
    points = np.random.default_rng(0).standard_t(4, (points, width))
    count = len(points) // 8
    assert farthest_first(torch.from_numpy(points), count).tolist() == one_at_a_time(points, count)


def test_every_distinct_point_is_picked_before_any_is_repeated():
    points = torch.eye(5).repeat_interleave(LEADERS + 1, 0)
    picked = farthest_first(points, 9)
    assert len(picked) == 9
    assert len(points[picked[:5]].unique(dim=0)) == 5
