"""Measuring motion in the calibration frames: the travel between two, and the slip of colour from shape in one."""

from collections.abc import Sequence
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


def measure_step(scene_fit: SceneFit, good: Sequence[Frame], empty: Sequence[Frame]) -> Array | None:
    """Travel a frame on the plane, in mm or else pixels. None unless the frames are a run at a steady speed."""
    optics, scene = scene_fit.optics, scene_fit.scene
    middle = np.add(optics.region[:2], np.divide(optics.region[2:], 2))
    scale = optics.locate(*middle)[1]
    cell = optics.step * float(np.hypot(*scale[:, 0]))
    frames = (good[index] for index in range(min(len(good), RUN_FRAMES)))
    if not scene.has_parts:
        steps = list(map(Odometer(optics.region).step, frames))[1:]
        return _agreed([np.empty((0, 2)) if step is None else (scale @ step)[None] for step in steps], cell)
    if (belt := scene_fit.belt) is None:
        return None
    sights = (scene.survey(optics, optics.coarse_grid(frame)).parts for frame in frames if not optics.mismatch(frame))
    places = [np.reshape([_place(part) for part in parts if part.whole], (-1, 2)) for parts in sights]
    step = _agreed(_moves(places, scene_fit.part_px**0.5 * cell / optics.step), cell / 2)
    return _step_of_cleats(optics, belt, empty, cell) if step is None else step


def travel_degrees(scene_fit: SceneFit, step: Array | None) -> float:
    """As measured, or else at right angles to the cleats, which give the finer angle when the two agree."""
    cleats = scene_fit.belt.cleats if scene_fit.belt else None
    if step is None:
        return cleats.degrees if cleats else 0.0
    degrees = float(np.degrees(np.arctan2(step[1], step[0])))
    off = (cleats.degrees - degrees + 90) % 180 - 90 if cleats else 90
    return degrees + off if abs(off) < 5 else degrees


def steady_slip_mm(optics: Optics, seen: Sequence[tuple[Frame, Part]], reach: float) -> Array:
    """How far the edges in colour lie from those in height on most parts; zero unless the parts agree."""
    if not (optics.uses_colour and optics.uses_depth):
        return np.zeros(2)
    slips_mm = np.array([measure_slip(optics, frame, part, reach) for frame, part in seen[:: -(-len(seen) // 16)]])
    usual_mm: Array = np.median(slips_mm, axis=0)
    agreed = np.hypot(*usual_mm) > 3 * np.median(np.hypot(*(slips_mm - usual_mm).T))
    return usual_mm if agreed and is_slip(optics, seen[0][1], usual_mm) else np.zeros(2)


def _place(part: Part) -> tuple[float, float]:
    return (part.x_px, part.y_px) if part.x_mm is None or part.y_mm is None else (part.x_mm, part.y_mm)


def _step_of_cleats(optics: Optics, belt: Belt, empty: Sequence[Frame], cell: float) -> Array | None:
    if belt.cleats is None:
        return None
    normal = np.array([np.cos(np.radians(belt.cleats.degrees)), np.sin(np.radians(belt.cleats.degrees))])
    rises = (
        belt.steadied(belt.rise(optics.coarse_grid(empty[index])))[0] for index in range(min(len(empty), RUN_FRAMES))
    )
    lines = [[sum(run) / 2 for run in runs(belt.cleats.floors(rise, belt.contrast))] for rise in rises]
    pitch = min(
        (after - before for own in lines for before, after in pairwise(own) if after - before > belt.cleats.thickest),
        default=np.inf,
    )
    return _agreed(_moves([cell * np.outer(own, normal) for own in lines], cell * pitch / 2), 1.2 * cell)


def _moves(places: Sequence[Array], farthest: float) -> list[Array]:
    """For each two frames in a row that both show something, every move (N, 2) that might have been made."""
    moves = [(now - before[:, None]).reshape(-1, 2) for before, now in pairwise(places) if len(before) and len(now)]
    return [own[np.hypot(*own.T) < farthest] for own in moves]


def _agreed(moves: Sequence[Array], within: float) -> Array | None:
    """The move that most pairs of frames have, leaving out those in which the belt stood."""
    moving = [own for own in moves if not len(own) or np.hypot(*own.T).min() > within]
    if len(moving) < 3 or not len(every := np.concatenate(moving)):
        return None
    votes = np.array([[(np.hypot(*(own - move).T) < within).any() for own in moving] for move in every]).sum(1)
    if votes.max() < max(0.7 * len(moving), 3):
        return None
    return np.asarray(every[np.hypot(*(every - every[votes.argmax()]).T) < within].mean(0))
