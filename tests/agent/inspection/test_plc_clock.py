from hypothesis import given
from hypothesis import strategies as st

from depthgate.agent.inspection.plc_clock import PlcClock, as_dint


@given(
    st.integers(-(2**31), 2**32),
    st.floats(0.9995, 1.0005),
    st.lists(st.tuples(st.floats(0.001, 600), st.floats(0, 2)), min_size=1, max_size=20),
)
def test_the_estimate_is_never_ahead_of_the_plcs_clock(first_ms, rate, readings):
    clock, now_s = PlcClock(), 0.0
    for pause_s, delay_s in readings:
        sent_s = now_s + pause_s
        now_s = sent_s + delay_s
        assert clock.note(as_dint(first_ms + int(sent_s * rate * 1000)), now_s) <= delay_s + 0.002
        assert as_dint(first_ms + int(now_s * rate * 1000) + 1 - clock.earliest_ms(now_s)) >= 0


def test_each_reading_of_a_burst_is_late_by_its_own_delay():
    clock = PlcClock()
    clock.note(0, 100.0)
    delays_s = [clock.note(plc_ms, 108.0) for plc_ms in range(1000, 8001, 1000)]
    assert [round(delay_s, 1) for delay_s in delays_s] == [7, 6, 5, 4, 3, 2, 1, 0]


def test_a_clock_that_restarts_or_loses_time_is_followed_again():
    clock = PlcClock()
    clock.note(500_000, 0.0)
    assert [clock.note(plc_ms, 1 + plc_ms / 1000) > 0.1 for plc_ms in (0, 1000)] == [True, False]
    is_late = [clock.note(second * 1000, 3 + second) > 0.1 for second in range(2, 10)]
    assert is_late == [True] * 7 + [False]
