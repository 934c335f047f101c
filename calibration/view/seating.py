"""Learning which way round parts sit in each nest of a fixture."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from depthgate.models.frame import Frame
from depthgate.models.geometry.parts import Part
from depthgate.models.geometry.pose import SAME_WAY_DEGREES, degrees_apart
from depthgate.models.scenes.fixture import Fixture
from depthgate.models.view import View

MAX_WAYS = 4  # as many as a square part has; more, and parts turn freely in their nests
MAX_LONE_SHARE = 0.4  # of the parts may sit as no other in their nest did, or the next will likely be new too


def with_taught_ways(view: View, fixture: Fixture, seen: Sequence[tuple[Frame, Part]]) -> Fixture:
    """Each nest may face its own way. A turn that any of them showed is allowed in all."""
    if view.cutter.template is None or not view.cutter.template.turns:
        return fixture
    by_nest: dict[str | None, list[float]] = defaultdict(list)
    for frame, part in seen:
        by_nest[part.nest].append(view.crop(frame, part).degrees)
    groups = {name: _grouped(angles) for name, angles in by_nest.items()}
    usual = {name: max(ways, key=len)[0] for name, ways in groups.items()}
    turns = [way[0] for way in _grouped([angle - usual[name] for name in by_nest for angle in by_nest[name]])]
    lone = sum(len(way) == 1 for ways in groups.values() for way in ways)
    if len(turns) > MAX_WAYS or lone > MAX_LONE_SHARE * len(seen):
        return fixture
    taught = {name: tuple(degrees + turn for turn in turns) for name, degrees in usual.items()}
    return replace(fixture, nests=tuple(replace(nest, ways=taught.get(nest.name, ())) for nest in fixture.nests))


def with_ways_of(old: Fixture, view: View, fixture: Fixture, good: Sequence[Frame]) -> Fixture:
    """The old fixture's ways, turned as far as the camera was. A part that is turned round in `good` teaches nothing.

    `view` has the old fixture's cutter, from whose template the ways count.
    """
    old_ways = {nest.name: nest.ways for nest in old.nests if nest.ways}
    turns = []
    for frame in good:
        for part in view.detect(frame).parts:
            if part.nest in old_ways and not part.flaw:
                degrees = view.crop(frame, replace(part, ways=())).degrees
                turns.append(min(((degrees - way + 180) % 360 - 180 for way in old_ways[part.nest]), key=abs))
    camera_turn = max(_grouped(turns), key=len)[0] if turns else 0.0
    ways = {name: tuple(way + camera_turn for way in old_ways[name]) for name in old_ways}
    return replace(fixture, nests=tuple(replace(nest, ways=ways.get(nest.name, ())) for nest in fixture.nests))


def _grouped(angles: Sequence[float]) -> list[list[float]]:
    """Each angle joins the first group whose first angle is near it. A group is half as wide as what is allowed."""
    groups: list[list[float]] = []
    for angle in angles:
        near = next((group for group in groups if degrees_apart(angle, group[:1]) < SAME_WAY_DEGREES / 2), None)
        if near:
            near.append(angle)
        else:
            groups.append([angle])
    return groups
