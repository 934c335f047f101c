"""Belts of boxes, with their truth."""

import math
from dataclasses import dataclass, field

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from depthgate.agent.tracking.track import Sighting
from depthgate.agent.tracking.tracker import Geometry, Tracker
from depthgate.models.camera.lens import Window
from depthgate.models.frame import Frame
from depthgate.models.geometry.parts import Part
from depthgate.models.verdict import Finding, Reason

REGION, SPOT = Window(0, 0, 640, 480), np.array([320.0, 240.0])
BLANK = np.zeros((480, 640, 3), np.uint8)
LOST = Finding(Reason.CAMERA_LOST)


def blob(left, top, right, bottom, share=1.0):
    """As the view finds it: cut to the region, and its box on a grid of 4 pixels."""
    x0, y0, x1, y1 = max(left, 0), max(top, 0), min(right, 640), min(bottom, 480)
    if x1 - x0 < 6 or y1 - y0 < 6:
        return None
    gx0, gy0, gx1, gy1 = (4 * round(side / 4) for side in (x0, y0, x1, y1))
    whole, area = gx0 > 0 and gy0 > 0 and gx1 < 640 and gy1 < 480, (x1 - x0) * (y1 - y0) * share
    return Part((x0 + x1) / 2, (y0 + y1) / 2, area, Window(gx0, gy0, gx1 - gx0, gy1 - gy0), whole, area=area)


@dataclass
class Belt:
    """Part n is at the spot when the belt has gone `places[n][0]`; `places[n][1]` is its offset across."""

    places: list
    size: float = 100
    degrees: float = 0
    fixtures: tuple = ()
    fps: float = 30
    verdicts: list = field(default_factory=list)  # (part or fault, pixels past the spot)

    def __post_init__(self):
        angle = math.radians(self.degrees)
        self.along, self.across = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
        self.tracker = Tracker(Geometry(REGION, tuple(SPOT), 0.7 * self.size**2, 1.3 * self.size**2), 1 / self.fps)
        self.gone = -520.0

    def centres(self, gone):
        return [SPOT + (gone - at) * self.along + off * self.across for at, off in self.places]

    def boxes(self):
        return [(*(c - self.size / 2), *(c + self.size / 2)) for c in self.centres(self.gone)]

    def move(self, step, mishap=None, frames=1):
        self.gone += step
        if mishap == "blind":
            return self.note(self.tracker.coast(LOST))
        boxes = self.boxes()
        if mishap == "flicker":
            boxes = []
        if mishap == "split":
            halves = (
                ((x0, y0, x0 + 0.45 * self.size, y1), (x1 - 0.45 * self.size, y0, x1, y1)) for x0, y0, x1, y1 in boxes
            )
            boxes = [half for pair in halves for half in pair]
        parts = list(filter(None, (blob(*box) for box in boxes)))
        if mishap == "merge" and len(parts) > 1 and math.dist(*((p.x_px, p.y_px) for p in parts[:2])) < 1.8 * self.size:
            a, b = (np.array([*part.box[:2], *np.add(part.box[:2], part.box[2:])]) for part in parts[:2])
            box = (*np.minimum(a, b)[:2], *np.maximum(a, b)[2:])
            parts[:2] = [blob(*box, (parts[0].area + parts[1].area) / blob(*box).area)]
        parts += [blob(*box) for box in self.fixtures]
        self.note(self.tracker.follow(Frame(BLANK, name=str(self.gone)), parts, frames))

    def note(self, due):
        for item in due:
            if isinstance(item, Sighting):
                gone = float(item.frame.name)
                index = int(np.argmin([math.dist(centre, item.centre) for centre in self.centres(gone)]))
                self.verdicts.append((index, gone - self.places[index][0]))
            else:
                self.verdicts.append((item.reason, None))

    def run(self, step, to=None):
        while self.gone < (self.places[-1][0] + 700 if to is None else to):
            self.move(step)
        return self

    @property
    def order(self):
        return [which for which, _ in self.verdicts]


@st.composite
def belts(draw, least_gap=0.1):
    size, degrees = draw(st.integers(50, 150)), draw(st.sampled_from([0, 90, 180, 270]) | st.integers(0, 359))
    reach = size * (abs(math.cos(math.radians(degrees))) + abs(math.sin(math.radians(degrees))))
    gaps = draw(st.lists(st.floats(least_gap, 3), min_size=1, max_size=7))
    places = [(at, draw(st.integers(-50, 50))) for at in np.cumsum([reach + gap * size for gap in gaps])]
    return Belt(places, size, degrees)


@given(belts(), st.floats(0.04, 0.7))
@settings(max_examples=60, phases=[Phase.generate])
def test_each_part_is_inspected_once_in_order_at_the_frame_nearest_the_spot(belt, share):
    step = share * belt.size
    belt.run(step)
    assert belt.order == list(range(len(belt.places)))
    assert max(abs(past) for _, past in belt.verdicts) <= step / 2 + 4


@given(belts(), st.floats(0.1, 0.5), st.integers(0, 10**6))
@settings(max_examples=30, phases=[Phase.generate])
def test_stops_and_creeping_back_neither_lose_nor_double_a_part(belt, share, seed):
    random = np.random.default_rng(seed)
    while belt.gone < belt.places[-1][0] + 700:
        for _ in range(random.integers(8, 25)):
            belt.move(share * belt.size)
        for step in [0] * random.integers(1, 30) + [-0.05 * belt.size] * random.integers(0, 12) + [0]:
            belt.move(step)
    assert belt.order == list(range(len(belt.places)))


@given(belts(0.3), st.floats(0.08, 0.4), st.sampled_from(["flicker", "blind", "split", "merge"]), st.integers(0, 10**6))
@settings(max_examples=80, phases=[Phase.generate])
def test_a_short_mishap_neither_loses_nor_doubles_a_verdict(belt, share, mishap, seed):
    random = np.random.default_rng(seed)
    while belt.gone < belt.places[-1][0] + 700:
        for now in [None] * random.integers(6, 15) + [mishap] * random.integers(1, 3):
            belt.move(share * belt.size, now)
    assert len(belt.order) == len(belt.places)
    assert all(which == index for index, which in enumerate(belt.order) if not isinstance(which, Reason))


@pytest.mark.parametrize("mishap", ["flicker", "blind", "split", "merge"])
def test_a_stopped_belt_gives_no_second_verdict_after_a_mishap(mishap):
    belt = Belt([(0, 0), (130, 0)]).run(20, to=20)
    for now in [None] * 30 + [mishap] * 3 + [None] * 30:
        belt.move(0, now)
    assert belt.order == [0]
    assert belt.run(20).order == [0, 1]


def test_parts_that_pass_while_the_camera_is_lost_get_its_fault_as_they_pass():
    belt = Belt([(0, 0), (150, 0), (1500, 0)]).run(20, to=-40)
    while belt.gone < 100:
        belt.move(20, "blind")
    assert belt.order == [Reason.CAMERA_LOST]
    while belt.gone < 900:
        belt.move(20, "blind")
    assert belt.run(20).order == [Reason.CAMERA_LOST, Reason.CAMERA_LOST, 2]


def test_a_belt_that_stopped_with_the_camera_keeps_its_verdicts():
    belt = Belt([(0, 0)]).run(20, to=0)
    for now in ["blind"] * 300 + [None] * 30:
        belt.move(0, now)
    assert belt.run(20).order == [0]


def test_dropped_frames_are_allowed_for():
    belt = Belt([(130 * n, 0) for n in range(12)]).run(40, to=-100)
    for frames in [1, 2, 1, 3] * 8:
        belt.move(40 * frames, frames=frames)
    assert belt.order == list(range(12))


def test_a_part_that_leaves_and_creeps_back_is_known_again():
    belt = Belt([(0, 0), (2000, 0)]).run(20, to=400)
    for step in [0] * 100 + [-5] * 90 + [0] * 30:
        belt.move(step)
    assert belt.run(20).order == [0, 1]


def test_parts_abreast_each_get_their_own_verdict():
    belt = Belt([(200 * row + 5 * lane, 110 * lane - 165) for row in range(3) for lane in range(4)], size=80).run(30)
    assert belt.order == list(range(12))


def test_a_part_that_hangs_over_the_side_gets_a_fault():
    assert Belt([(0, 0), (300, 220), (600, 0)]).run(20).order == [0, Reason.PART_CUT_OFF, 2]


@pytest.mark.parametrize("step", [3, 20, 60])
def test_fixtures_at_the_edge_get_nothing(step):
    fixtures = (300, 0, 340, 30), (0, 450, 640, 480), (0, 20, 25, 60)
    assert Belt([(0, 0), (250, 0), (1500, 0)], fixtures=fixtures).run(step).order == [0, 1, 2]


def test_a_speck_in_one_frame_is_no_part():
    belt = Belt([(0, 0), (3000, 0)]).run(20, to=800)
    belt.note(belt.tracker.follow(Frame(None, name="0"), [blob(330, 230, 350, 250)]))
    assert belt.run(20).order == [0, 1]


@pytest.mark.parametrize(("short_by", "inspected"), [(20, [0]), (160, [])])
def test_a_part_that_stops_short_is_inspected_if_near_and_else_waits(short_by, inspected):
    belt = Belt([(0, 0)]).run(10, to=-short_by)
    for _ in range(50):
        belt.move(0)
    assert belt.order == inspected
    assert belt.run(10).order == [0]


def test_a_part_put_down_by_hand_is_inspected_each_time():
    belt = Belt([(-500, 0)])
    for now in ([None] * 35 + ["flicker"] * 40) * 3:
        belt.move(0, now)
    assert belt.order == [0, 0, 0]


@pytest.mark.parametrize("fps", [6, 30, 90])
def test_a_part_that_is_put_down_is_inspected_after_a_second_at_any_frame_rate(fps):
    belt = Belt([(-500, 0)], fps=fps)
    for _ in range(fps - 1):
        belt.move(0)
    assert belt.order == []
    belt.move(0)
    assert belt.order == [0]


@pytest.mark.parametrize(("fps", "frames"), [(1, 2), (30, 20), (90, 60)])
def test_a_judged_part_that_is_unseen_for_a_moment_gets_no_second_verdict_at_any_frame_rate(fps, frames):
    belt = Belt([(-500, 0)], fps=fps)
    for now in [None] * (fps + 3) + ["flicker"] * frames + [None] * (fps + 3):
        belt.move(0, now)
    assert belt.order == [0]


def test_a_part_taken_off_before_the_spot_gets_a_fault():
    belt = Belt([(0, 0)]).run(20, to=-200)
    for now in [None] * 5 + ["flicker"] * 30:
        belt.move(0, now)
    assert belt.order == [Reason.PART_MISSED]


def test_at_the_end_whole_parts_are_inspected_where_they_are():
    belt = Belt([(0, 0), (200, 0), (400, 0)]).run(20, to=60)
    belt.note(belt.tracker.finish())
    assert belt.verdicts == [(0, 0), (1, -140)]


def test_a_part_that_runs_into_another_is_not_passed():
    belt = Belt([(0, 0), (110, 0)]).run(20, to=-100)
    while belt.gone < 700:
        belt.move(20, "merge")
    assert belt.order == [Reason.WRONG_SIZE] * 2


@pytest.mark.parametrize("in_the_dark", [(0, 0, 55), (55, 55, 55), (55, 0, 0)])
@pytest.mark.parametrize("stands", [0, 4])
@pytest.mark.parametrize("start", range(-550, -495, 11))
def test_a_fast_belt_may_start_or_stop_while_the_camera_is_blind(in_the_dark, stands, start):
    belt = Belt([(0, 0), (170, 12), (395, -9), (560, 5)])
    belt.gone = start
    for step in [55] * 11 + [0] * stands:
        belt.move(step)
    for step, mishap in zip(in_the_dark, ("blind", "blind", None), strict=True):
        belt.move(step, mishap)
    for _ in range(20):
        belt.move(55)
    assert len(belt.verdicts) == 4


@given(belts(0.3), st.floats(0.08, 0.3), st.integers(0, 10**6))
@settings(max_examples=40, phases=[Phase.generate])
def test_runs_of_lost_frames_neither_lose_nor_double_a_verdict(belt, share, seed):
    random = np.random.default_rng(seed)
    while belt.gone < belt.places[-1][0] + 700:
        for frames in [1] * random.integers(5, 12) + [random.integers(2, 7)]:
            belt.move(share * belt.size * frames, frames=frames)
    assert belt.order == list(range(len(belt.places)))


def test_a_guard_that_stands_across_a_running_belt_is_no_row():
    belt, texture = Belt([(0, 0)]).run(20), np.random.default_rng(0).integers(255, size=(480, 640, 3), dtype=np.uint8)
    for number in range(20):
        colour = np.roll(texture, 20 * number, axis=1)
        colour[420:] = 150
        assert belt.tracker.follow(Frame(colour), [blob(0, 420, 640, 480)]) == []


def test_a_row_without_texture_gets_its_faults_by_the_belts_last_speed():
    belt = Belt([(0, 0)]).run(20)
    noise = np.random.default_rng(0).integers(255, size=(90, 480, 640, 1), dtype=np.uint8)
    due = []
    for number, speckles in enumerate(noise):
        row = blob(20 * number - 1000, 190, 20 * number, 290)
        due += belt.tracker.follow(Frame(speckles.repeat(3, 2)), [row] if row else [])
    assert [finding.reason for finding in due] == [Reason.PART_CUT_OFF] * 10
