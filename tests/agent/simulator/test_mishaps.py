"""Events on the simulated belt."""

import itertools

import numpy as np
import pytest

from depthgate.agent.config.camera import CameraSettings, SimulatedSettings
from depthgate.agent.simulator import FAMILIES
from depthgate.agent.simulator.clips import write_clips
from depthgate.agent.simulator.conveyor import Conveyor
from depthgate.calibration.methods.stead.clips import read_clips


@pytest.fixture(autouse=True)
def _one_part(monkeypatch):
    """Drawing parts is most of the cost."""
    part = FAMILIES["cookie"](np.random.default_rng(0), False)
    monkeypatch.setitem(FAMILIES, "cookie", lambda *_: part)


def run(event, frames):
    """Which pixels stand above the belt in each frame, and what each frame is marked as."""
    simulated = SimulatedSettings(events=(event,), event_every=20, shrink=4, defect_rate=0)
    conveyor = Conveyor(CameraSettings(source="simulated", simulated=simulated))
    shots = list(itertools.islice(conveyor.with_events(), frames))
    depths = np.array([frame.depth for frame, _ in shots]) * 0.1
    return np.where(depths > 0, conveyor.camera.belt_mm - depths, 0), [kind for _, kind in shots]


def test_in_a_jam_one_part_stays_and_others_gather():
    heights, kinds = run("jam", 100)
    first, parts = kinds.index("jam"), heights > 3
    assert parts[first : first + 50].all(0).sum() > 600
    assert parts[first + 50].sum() > 1.3 * parts[first].sum()


@pytest.mark.parametrize("event", ["pile_up", "tumble"])
def test_what_stands_higher_than_a_part_is_marked(event):
    heights, kinds = run(event, 60)
    high = (heights > 16).sum((1, 2)) > 5
    assert {kind for kind, shows in zip(kinds, high, strict=True) if shows} == {event}
    assert high.argmax() - kinds.index(event) < 6


def test_a_stop_halts_everything_and_is_not_marked():
    heights, kinds = run("stop", 60)
    moved = (np.diff(heights > 3, axis=0)).sum((1, 2))
    assert set(kinds) == {None}
    assert moved[10:14].min() > 300 > 5 * moved[40:44].max()


def test_clips_are_written_with_their_marks(tmp_path):
    write_clips(SimulatedSettings(events=("debris",), shrink=4, defect_rate=0), tmp_path, 1, 0, 120)
    ((clip,), _) = read_clips(tmp_path, "train")
    outer = [np.ptp(frame.colour[np.r_[:20, -20:0]], axis=(0, 1)).max() > 60 for frame in clip.frames()]
    assert any(outer)  # no part comes so near the belt's edges
    assert clip.marks(120)[outer].all()


def test_on_the_fastest_belt_a_part_jams_before_it_is_out_of_sight():
    simulated = SimulatedSettings(events=("jam",), event_every=10, step_mm=100, shrink=4, defect_rate=0)
    conveyor = Conveyor(CameraSettings(source="simulated", width=320, height=240, simulated=simulated))
    assert [kind for _, kind in itertools.islice(conveyor.with_events(), 70)].count("jam") > 30
