import numpy as np
import pytest

from depthgate.agent.cameras.opencv.timing import Arrival, Arrivals, StreamClock


def fresh(arrivals_s, busy_share=0.1):
    arrivals = Arrivals()
    return np.array([arrivals.is_fresh(Arrival(at_s, busy_share * at_s)) for at_s in arrivals_s])


@pytest.mark.parametrize("fps", [2, 10, 30, 120])
def test_a_steady_stream_is_fresh_at_any_rate_and_with_jitter(fps):
    jitter_s = np.random.default_rng(0).uniform(0, 0.8 / fps, 200)
    assert fresh(np.arange(200) / fps + jitter_s)[max(fps, 8) :].all()


def test_frames_that_come_in_pairs_are_fresh():
    assert fresh(np.arange(200) // 2 / 15)[30:].all()


@pytest.mark.parametrize("stall_s", [0.2, 0.9, 3])
@pytest.mark.parametrize("begins_s", [0, 4])
def test_frames_that_piled_up_are_never_fresh_and_later_ones_are(begins_s, stall_s):
    taken_s = np.arange(400) / 30
    arrivals_s = np.where((taken_s >= begins_s) & (taken_s < begins_s + stall_s), begins_s + stall_s, taken_s)
    for index in range(1, len(arrivals_s)):  # each takes 4 ms to read
        arrivals_s[index] = max(arrivals_s[index], arrivals_s[index - 1] + 0.004)
    is_fresh = fresh(arrivals_s)
    assert (arrivals_s - taken_s)[is_fresh].max() < 0.01
    assert is_fresh[taken_s > begins_s + stall_s + 1].all()


def test_a_reader_that_never_waits_has_no_fresh_frames():
    assert not fresh(np.arange(100) / 20, busy_share=0.98).any()


def test_a_growing_delay_shows_as_lag_and_a_slow_clock_does_not():
    stamps_s = np.arange(0, 3600, 0.5)
    slow_clock, slow_link = StreamClock(), StreamClock()
    assert max(slow_clock.lag_s(500 + 1.0002 * stamp_s, stamp_s) for stamp_s in stamps_s) < 0.001
    lags_s = [slow_link.lag_s(500 + 1.1 * stamp_s, stamp_s) for stamp_s in stamps_s[:21]]
    assert lags_s[-1] == pytest.approx(1, abs=0.02)
