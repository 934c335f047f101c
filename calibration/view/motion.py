"""Measuring motion in the calibration frames: the travel between two, and the slip of colour from shape in one."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.frame import Frame
from depthgate.models.geometry.odometer import Odometer
from depthgate.models.geometry.optics import Optics
from depthgate.models.geometry.parts import Part
from depthgate.models.geometry.slip import is_slip, measure_slip
from depthgate.models.scenes.belt import Belt

from .cleats import runs
from .scene_fit import SceneFit

RUN_FRAMES = 24  # in a row, in which to look for travel
MIN_MOVES = 3  # that must agree
AGREEING_SHARE = 0.7  # of the pairs of frames in which the belt moved
CLEAT_DEGREES = 5  # within which the cleats' angle agrees with the measured travel
CLEAT_CELLS = 1.2  # within which two moves of a cleat agree; its middle is known to half a cell
SLIP_PARTS = 16  # are enough to measure the usual slip


def measure_step(scene_fit: SceneFit, good: Sequence[Frame], empty: Sequence[Frame]) -> Array | None:
    """Travel a frame on the plane, in mm or else pixels. None unless the frames are a run at a steady speed."""
    optics = scene_fit.optics
    _, mm_per_px = optics.locate(*optics.region.middle)
    cell = optics.step * float(np.hypot(*mm_per_px[:, 0]))  # in mm
    if not scene_fit.has_parts:
        _, *steps_px = map(Odometer(optics.region).step, _first_frames(good))
        return _agreed([np.empty((0, 2)) if step is None else (mm_per_px @ step)[None] for step in steps_px], cell)
    if scene_fit.belt is None:
        return None
    frames = (frame for frame in _first_frames(good) if not optics.mismatch(frame))
    places = [_places(scene_fit.whole_parts_in(frame)) for frame in frames]
    part_size = scene_fit.part_px**0.5 * cell / optics.step
    step = _agreed(_moves(places, part_size), cell / 2)
    return _step_of_cleats(optics, scene_fit.belt, empty, cell) if step is None else step


def travel_degrees(scene_fit: SceneFit, step: Array | None) -> float:
    """As measured, or else at right angles to the cleats, which give the finer angle when the two agree."""
    cleats = scene_fit.belt.cleats if scene_fit.belt else None
    if step is None:
        return cleats.degrees if cleats else 0.0
    degrees = float(np.degrees(np.arctan2(step[1], step[0])))
    if cleats is None:
        return degrees
    off = (cleats.degrees - degrees + 90) % 180 - 90  # whichever way round
    return degrees + off if abs(off) < CLEAT_DEGREES else degrees


def steady_slip_mm(optics: Optics, seen: Sequence[tuple[Frame, Part]], reach: float) -> Array:
    """How far the edges in colour lie from those in height on most parts; zero unless the parts agree."""
    if not (optics.uses_colour and optics.uses_depth):
        return np.zeros(2)
    some = seen[:: math.ceil(len(seen) / SLIP_PARTS)]
    measured = (measure_slip(optics, frame, part, reach) for frame, part in some)
    slips_mm = np.array([np.zeros(2) if slip_mm is None else slip_mm for slip_mm in measured])
    usual_mm: Array = np.median(slips_mm, axis=0)
    scatter_mm = np.median(np.hypot(*(slips_mm - usual_mm).T))
    _, first_part = seen[0]
    return usual_mm if np.hypot(*usual_mm) > 3 * scatter_mm and is_slip(optics, first_part, usual_mm) else np.zeros(2)


def _first_frames(frames: Sequence[Frame]) -> Iterator[Frame]:
    return (frames[index] for index in range(min(len(frames), RUN_FRAMES)))


def _places(parts: Sequence[Part]) -> Array:
    """(N, 2), in mm or else pixels."""
    places = [(part.x_px, part.y_px) if part.x_mm is None else (part.x_mm, part.y_mm) for part in parts]
    return np.array(places, float).reshape(-1, 2)


def _step_of_cleats(optics: Optics, belt: Belt, empty: Sequence[Frame], cell: float) -> Array | None:
    cleats = belt.cleats
    if cleats is None:
        return None
    bars_by_frame = []  # the middle line of each bar
    for frame in _first_frames(empty):
        rise, _ = belt.without_flutter(belt.rise(optics.coarse_grid(frame)))
        bars_by_frame.append([(start + end) / 2 for start, end in runs(cleats.floors(rise, belt.contrast))])
    gaps = [after - before for bars in bars_by_frame for before, after in pairwise(bars)]
    pitch = min((gap for gap in gaps if gap > cleats.thickest), default=np.inf)
    normal = np.array([np.cos(np.radians(cleats.degrees)), np.sin(np.radians(cleats.degrees))])
    places = [cell * np.outer(bars, normal) for bars in bars_by_frame]
    return _agreed(_moves(places, cell * pitch / 2), CLEAT_CELLS * cell)


def _moves(places: Sequence[Array], farthest: float) -> list[Array]:
    """For each two frames in a row that both show something, every move (N, 2) that might have been made."""
    pairs = [(now - before[:, None]).reshape(-1, 2) for before, now in pairwise(places) if len(before) and len(now)]
    return [moves[np.hypot(*moves.T) < farthest] for moves in pairs]


def _agreed(pairs: Sequence[Array], within: float) -> Array | None:
    """The move that most pairs of frames have, leaving out those in which the belt stood."""

    def near(moves: Array, move: Array | int) -> Array:
        return np.asarray(np.hypot(*(moves - move).T) < within)

    moving = [moves for moves in pairs if not near(moves, 0).any()]
    if len(moving) < MIN_MOVES:
        return None
    candidates = np.concatenate(moving)
    votes = np.array([sum(near(moves, move).any() for moves in moving) for move in candidates])
    if votes.max(initial=0) < max(AGREEING_SHARE * len(moving), MIN_MOVES):
        return None
    winner = candidates[votes.argmax()]
    return np.asarray(candidates[near(candidates, winner)].mean(0))
