import errno
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from depthgate.agent.record import ids
from depthgate.agent.record.ids import LEASE, MAX_IDS_A_SECOND, ResultIds


def read_only(path, lease):
    raise OSError(errno.EROFS, "Read-only file system")


def run(path, count, highest_recorded=0):
    source = ResultIds(path, highest_recorded)
    taken = [source.take() for _ in range(count)]
    source.close()
    return taken


def test_a_new_station_counts_from_one(tmp_path):
    assert run(tmp_path / "ids", 3) == [1, 2, 3]


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 2 * LEASE)), min_size=1, max_size=5))
def test_ids_rise_over_any_mix_of_runs_on_a_writable_and_a_read_only_disk(tmp_path_factory, runs):
    path, now_s = tmp_path_factory.mktemp("ids") / "ids", 2e9
    last = 0
    for writable, count in [(True, 1), *runs]:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(ids.time, "time", lambda now_s=now_s: now_s)
            if not writable:
                patch.setattr(ids, "_write", read_only)
            source = ResultIds(path)
            patch.setattr(ids, "_write", read_only)  # killed before any renewal
            taken = [source.take() for _ in range(count)]
            source.close()
        assert taken[0] > last
        last, now_s = taken[-1], now_s + count / MAX_IDS_A_SECOND + 1


def test_a_clock_that_goes_back_reuses_nothing(tmp_path, monkeypatch):
    before = run(tmp_path / "ids", 10)
    monkeypatch.setattr(ids.time, "time", lambda: 0.0)
    assert run(tmp_path / "ids", 1)[0] > before[-1]


@pytest.mark.parametrize("left", [b"", b"\xff\xfe", b"12", None])
def test_a_lost_or_damaged_file_reuses_nothing(tmp_path, left):
    if left is not None:
        (tmp_path / "ids").write_bytes(left)
    assert run(tmp_path / "ids", 1, highest_recorded=500)[0] > 500 + LEASE


def test_a_disk_that_hangs_holds_up_no_id(tmp_path, monkeypatch):
    source, back = ResultIds(tmp_path / "ids"), threading.Event()
    monkeypatch.setattr(ids, "_write", lambda path, lease: back.wait())
    assert [source.take() for _ in range(3 * LEASE)] == list(range(1, 3 * LEASE + 1))
    back.set()
    source.close()
