from pathlib import Path

import numpy as np
import pytest

from depthgate.agent.record import frame_recorder
from depthgate.agent.record.frames import Category, FrameStore
from depthgate.agent.record.maps import recorded_map
from depthgate.agent.record.query import Filter, find
from depthgate.calibration.datasets import read_frames, read_samples
from depthgate.models.errors import InputError
from depthgate.models.maps import AnomalyMap
from depthgate.models.verdict import CheckScore, Finding, Reason


def pictures(station):
    station.close()
    return {found["id"]: found["picture"] and Path(found["picture"]) for found in find(station.folder, Filter())}


def names(folder):
    return sorted(int(file.stem) for file in folder.glob("**/rgb/*"))


def test_replaying_a_kept_frame_gives_the_same_score(recording, cookie_set, cookie_recipe):
    from depthgate.models.inspector import Inspector

    inspector, station = Inspector.open(cookie_recipe), recording(pass_every=1)
    frames = [read_frames(kind)[0] for kind in sorted((cookie_set / "test").iterdir())]
    results = [station.answer(inspector.inspect(frame)[0], frame) for frame in frames]
    kept = pictures(station)
    assert any(result.reason is Reason.ANOMALY for result in results)
    for result in results:
        (again,) = inspector.inspect(read_frames(kept[result.id])[0])
        assert (again.reason, again.checks) == (result.reason, result.finding.checks)


def test_all_rejects_a_sample_of_passes_and_one_of_each_fault_are_kept(recording, noise):
    station = recording(pass_every=3, recent_passes=0, fault_every_s=600)
    reasons = [Reason.OK] * 4 + [Reason.ANOMALY] * 2 + [Reason.TOO_DARK] * 2 + [Reason.DEPTH_MISSING]
    for reason in reasons:
        station.answer(reason, noise())
    assert sorted(number for number, picture in pictures(station).items() if picture) == [1, 4, 5, 6, 7, 9]


def scoring(share):
    heat = AnomalyMap(np.full((4, 4), share, np.float32), np.eye(2, 3))
    return Finding(Reason.OK, checks=(CheckScore("m", share, 1.0),), map=heat)


def test_near_misses_and_the_latest_passes_are_kept_but_teach_nothing(recording, noise):
    station = recording(recent_passes=2)
    for share in 0.5, 0.5, 0.9, 0.5, 0.5, 0.5:
        station.answer(scoring(share), noise())
    kept = {number: picture.parents[1].name for number, picture in pictures(station).items() if picture}
    assert kept == {1: "good", 3: "near-miss", 5: "recent", 6: "recent"}
    assert names(station.folder) == [number for number in range(1, 7) if recorded_map(station.folder, number)]
    (tree,) = (station.folder / "frames").iterdir()
    assert len(read_samples(tree).good) == 1


def test_a_fast_line_writes_recent_passes_at_a_bounded_rate_and_loses_no_reject_for_them(recording, noise, monkeypatch):
    monkeypatch.setattr(frame_recorder, "RECENT_BYTES_PER_S", 1.0)
    station = recording()
    for finding in [scoring(0.5)] * 4 + [Reason.ANOMALY]:
        station.answer(finding, noise())
    assert [number for number, picture in pictures(station).items() if picture] == [1, 2, 5]
    assert station.state.events.drops()["recent_passes"] == 2


def test_pass_every_0_keeps_no_pass(recording, noise):
    station = recording(pass_every=0)
    for share in 0.5, 0.99:
        station.answer(scoring(share), noise())
    assert pictures(station) == {1: None, 2: None}


def test_calibration_takes_only_passes_that_were_alone_in_their_frame(recording, noise):
    crowded = noise()
    station = recording(pass_every=1, count_parts=lambda frame: 3 if frame is crowded else 1)
    for reason in (Reason.OK, Reason.ANOMALY, Reason.WRONG_SIZE):
        station.answer(reason, crowded)
    station.answer(Reason.TOO_DARK, noise())
    good = station.answer(Reason.OK, noise())
    kept = pictures(station)
    (tree,) = (station.folder / "frames").iterdir()
    assert [int(frame.name) for frame in read_samples(tree).good] == [good.id]
    assert kept[2] == kept[3] != kept[1]


def test_a_record_of_rejects_alone_offers_calibration_nothing(tmp_path, noise):
    picture = FrameStore(tmp_path).keep(noise(), 1, "cookie", Category.REJECT)
    for folder in (tmp_path, picture.parents[3], picture.parents[2]):
        with pytest.raises(InputError, match="no frames of good parts"):
            read_samples(folder)


def test_each_camera_and_product_has_its_own_tree_and_nothing_is_lost(tmp_path, noise):
    store, trees = FrameStore(tmp_path), set()
    frames = [noise(), noise(fx=101.0), noise(width=200), noise(depth=False), noise(), noise(), noise()]
    for number, (frame, recipe) in enumerate(zip(frames, ["a"] * 5 + ["../b", "..:b"], strict=True)):
        picture = store.keep(frame, number, recipe, Category.GOOD)
        trees.add(picture.parents[3])
        again = read_frames(picture)[0]
        assert again.lens == frame.lens
        assert np.array_equal(again.colour, frame.colour)
        assert np.array_equal(again.depth, frame.depth)
    assert len(trees) == 6
    assert trees == set(tmp_path.iterdir())


def test_trimming_spares_rejects_and_the_users_own_files_also_after_a_restart(tmp_path, noise):
    store = FrameStore(tmp_path)
    for number in range(1, 21):
        picture = store.keep(noise(), number, "cookie", Category.REJECT if number <= 10 else Category.GOOD)
    picture.with_name("1.txt").write_text("mine")
    store = FrameStore(tmp_path)
    store.trim(1_000_000)
    assert names(tmp_path) == [1, *range(3, 11), 19, 20]
    store.trim(-1)
    assert names(tmp_path) == [1]


def test_half_a_frame_is_cleared_away_at_the_next_start(tmp_path, noise):
    store = FrameStore(tmp_path)
    kept = [store.keep(noise(), number, "cookie", Category.REJECT) for number in (1, 2, 3)]
    kept[1].write_bytes(b"")
    kept[2].unlink()
    FrameStore(tmp_path)
    assert [int(frame.name) for frame in read_frames(kept[0].parents[1])] == [1]
