from dataclasses import replace

import numpy as np
import pytest

from depthgate.calibration.methods.label.unseen import UnseenScores
from depthgate.calibration.threshold import threshold_for


def unseen_with(parts, far_out):
    """Parts of one label that all match it clearly, but for the last few."""
    cosines = np.ones((parts, 1))
    cosines[-far_out:, 0] = np.linspace(-0.5, -1, far_out)
    nothing = np.zeros_like(cosines)
    return UnseenScores(np.arange(parts), np.zeros(parts, int), np.arange(parts), cosines, nothing, nothing)


def test_with_many_parts_the_threshold_stops_no_more_of_them_than_was_asked():
    unseen = unseen_with(500, far_out=10)
    assert np.mean(unseen.by_part > threshold_for(unseen.by_part, 0.01)) == 0.02
    assert np.mean(unseen.by_part > unseen.threshold(0.01)) == pytest.approx(0.01, abs=0.0025)


def test_a_part_past_the_limit_of_distance_is_stopped_however_high_the_threshold_was_lifted():
    unseen = replace(unseen_with(450, far_out=4), distances=np.ones((450, 1)))
    stranger = unseen.scales.score(np.array(1.0), np.array([1.1 * unseen.scales.limit]))
    assert stranger > unseen.threshold(0.01) > 10


def test_with_few_parts_one_odd_part_does_not_set_the_threshold():
    unseen = unseen_with(120, far_out=1)
    assert unseen.threshold(0.01) < unseen.by_part.max() / 2
