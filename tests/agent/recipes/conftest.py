import json
from dataclasses import replace

import numpy as np
import pytest

from depthgate.agent.simulator import FAMILIES, SimulatedCamera
from depthgate.agent.simulator.canvas import disc, ramp
from depthgate.agent.simulator.defects import make_part
from depthgate.agent.simulator.render import Placed, render
from depthgate.calibration.datasets import write_frame
from depthgate.models.inspector import Inspector
from depthgate.models.recipe import Recipe
from depthgate.models.taught import Taught


@pytest.fixture(scope="session")
def cookies():
    """cookies(count, kind, seed, tint, height, hole_at): frames of cookies that differ from the taught ones so."""

    def frames(count, kind="good", seed=0, tint=(1, 1, 1), height=1.0, hole_at=None):
        made = []
        for number in range(count):
            rng = np.random.default_rng([17, seed, number])
            part = make_part(FAMILIES["cookie"], kind, rng)
            heights = part.height * height * (1 - ramp(disc(*hole_at, 2)) if hole_at else 1)
            part = replace(part, albedo=part.albedo * np.float32(tint), height=heights.astype(part.height.dtype))
            placed = Placed(part, *rng.uniform(-15, 15, 2), rng.uniform(-180, 180))
            made.append(render([placed], SimulatedCamera(), rng)[0])
        return made

    return frames


@pytest.fixture
def folder_of(bare_cell):
    """folder_of(name, frames): a frames folder, whose frames are named 0, 1 and so on."""

    def write(name, frames):
        for number, frame in enumerate(frames):
            write_frame(bare_cell.folder / name, replace(frame, name=str(number)))
        return str(bare_cell.folder / name)

    return write


@pytest.fixture
def active(depthgate):
    """active(): the recipe that the cell's station uses."""

    def read():
        rows = json.loads(depthgate("recipe", "list", "--json"))
        return Recipe.read(next(row["file"] for row in rows if row["active"]))

    return read


@pytest.fixture
def passes(active):
    """passes(frames, ...): how many of each list the active recipe passes."""

    def count(*lists):
        inspector = Inspector(active())
        return [sum(inspector.inspect(frame)[0].passed for frame in frames) for frames in lists]

    return count


@pytest.fixture(scope="session")
def few_frames(recipe, tmp_path_factory):
    """The cookie recipe as if eight parts had taught it, so that a new fit is quick."""
    few = replace(recipe, taught=replace(recipe.taught, frames=recipe.taught.frames[:8]))
    return replace(few, made=replace(few.made, parts=8)).write(tmp_path_factory.mktemp("few") / "cookie.recipe")


@pytest.fixture(scope="session")
def no_frames(recipe, tmp_path_factory):
    """The cookie recipe without what format 1 lacks: taught frames, proven marks and fine limits."""
    view = replace(recipe.view, limits=replace(recipe.view.limits, measures={}))
    old = replace(recipe, view=view, taught=Taught(), checks=(replace(recipe.checks[0], marks={}),))
    return old.write(tmp_path_factory.mktemp("none") / "cookie.recipe")
