"""The revisions that a running station makes when it is asked to, from frames that it already holds.

Each runs in a child of the station, since a fit needs torch and even writing a recipe would hold up verdicts. Each
returns the path of the new recipe in the store.
"""

from itertools import islice
from pathlib import Path
from typing import Any

from depthgate.calibration.datasets import read_frames
from depthgate.calibration.progress import silent
from depthgate.calibration.revision import teach
from depthgate.calibration.revision.renew import renew_view, require_good_parts_to_teach, signed, with_threshold
from depthgate.calibration.revision.screening import Screening
from depthgate.calibration.samples import Samples
from depthgate.calibration.view import MAX_FRAMES
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.inspector import Inspector
from depthgate.models.recipe import Recipe

from ..config import StationFile
from ..record import FOLDER, query
from ..record.marks import marks
from . import priority
from .good_frames import empty_frames, unconfirmed
from .lots import Lot
from .recalibration import Recalibration
from .store import RecipeStore
from .teaching import Teaching

MIN_FOR_A_VIEW = 3  # frames of good parts


def taught_file(config: StationFile, path: Path, arguments: dict[str, Any], who: str) -> bytes:
    """With the parts that are marked good added."""
    priority.lower_to_idle(config.camera)
    old = Recipe.read(path)
    require_good_parts_to_teach(old)
    recalibration, lot = Recalibration(config, old.name, old, "teach", who), Lot.marked(config.state_dir, old)
    new, _ = recalibration.make(lot, recalibration.screen(lot))
    return bytes(new.path)


def revised_file(config: StationFile, path: Path, arguments: dict[str, Any], who: str) -> bytes:
    """With another threshold, region or ignored areas."""
    new = old = Recipe.read(path)
    changed = []
    if arguments["ignore"] is not None:
        priority.lower_to_idle(config.camera)
        new = _with_ignored_areas(config, old, arguments)
        changed.append(f"the ignored areas set to {'; '.join(map(_box_in_words, arguments['ignore'])) or 'none'}")
    elif arguments["region"] is not None:
        new = _with_region(config.state_dir, old, arguments["region"])
    if arguments["region"] is not None:
        changed.append(f"the region set to {_box_in_words(arguments['region'])}")
    if arguments["threshold"] is not None:
        new = with_threshold(new, arguments["threshold"])
        changed.append(f"the threshold set from {old.checks[0].threshold:.3g} to {arguments['threshold']:.3g}")
    return bytes(RecipeStore(config).add_new(signed(new, old, who, ", and ".join(changed)), old.name).path)


def _with_region(state_dir: Path, old: Recipe, region: tuple[int, int, int, int]) -> Recipe:
    good = teach.taught_frames(teach.without_unsound_frames(old))
    if len(good) < MIN_FOR_A_VIEW:
        sound = (frame for frame in unconfirmed(state_dir, old.name) if teach.shows_sound_parts(old.view, frame))
        good += islice(sound, MAX_FRAMES)
    if len(good) < MIN_FOR_A_VIEW:
        needs = f"this needs frames of {MIN_FOR_A_VIEW} good parts"
        raise InputError(f"{needs}, and there are {len(good)}; run `depthgate capture`")
    return renew_view(old, Samples(good, empty_frames(state_dir, old)), roi=region)


def _with_ignored_areas(config: StationFile, old: Recipe, arguments: dict[str, Any]) -> Recipe:
    changes: dict[str, Any] = {"ignore": tuple(arguments["ignore"])}
    if arguments["region"]:
        changes["roi"] = arguments["region"]
    # The boxes are in the pixels of the first good frame.
    drawn_on = [_good_frame(config.state_dir, arguments["drawn_on"])] if arguments["ignore"] else []
    lot, in_use = Lot(Samples(drawn_on), old.camera), Inspector(old, config.runtime)
    new, _ = Teaching(config.state_dir, old.name, in_use, lot, Screening(drawn_on), changes, silent).with_lot_added()
    return new


def _good_frame(state_dir: Path, result_id: int) -> Frame:
    """The frame of a part that was marked good, or that passed and has no mark."""
    result = query.by_id(state_dir / FOLDER, result_id)
    if result and result["picture"]:
        mark = marks(state_dir).get(result_id)
        if mark == "good" or (mark is None and result["verdict"] == "pass"):
            return read_frames(Path(result["picture"]))[0]
    raise InputError(f"result {result_id}: areas must be drawn on the kept frame of a good part, as the fit uses it")


def _box_in_words(box: tuple[int, ...]) -> str:
    return ",".join(map(str, box))
