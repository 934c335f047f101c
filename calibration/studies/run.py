"""Running the studies on one data set: every fit first, and then each test frame once, for all the rows."""

import math
import threading
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.geometry.crop import Crop
from depthgate.models.maps import AnomalyMap
from depthgate.models.verdict import Reason
from depthgate.models.view import View

from ..datasets.images import encoded
from ..evaluate import Figures, Outcome
from ..gather import gather
from ..methods.fit import FitInput
from ..methods.training import side_by_side
from ..metrics import PixelCurves, PixelTally
from ..options import MIN_PARTS, Options
from ..progress import Progress, silent
from ..report.table import AREAS
from ..samples import GOOD, Case, Samples
from ..view import view_for
from .pictures import features_picture
from .plan import ALL_TERMS, FUSIONS, STUDIES, Row, Variant, check_studies, rows_of
from .subject import Errors, Subject


def study(
    samples: Samples,
    cases: Sequence[Case],
    options: Options,
    studies: Sequence[str] = tuple(STUDIES),
    pictures: Path | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """What `study --json` prints. `pictures` is a folder that gets one of the first test part of each kind."""
    check_studies(options, studies)
    fit_input, part_of = fit_input_of(samples, options, progress)
    parts = int(part_of.max()) + 1
    tables = {name: rows_of(name, options, parts) for name in STUDIES if name in studies}
    rows = [row for table in tables.values() for row in table]
    variants = {row.variant: np.flatnonzero(part_of < (row.variant.shots or parts)) for row in rows}
    subject = import_module(f".{options.method}", __package__).subject_for(fit_input, variants)
    scorer = _Scorer(fit_input.view, subject, cases, rows)
    side_by_side([partial(scorer.score, index) for index in range(len(cases))], "Scoring test frames", progress)
    if pictures:
        scorer.draw(Variant(options.size), pictures)
    return {
        "method": options.method,
        "size": options.size,
        "good_parts": parts,
        "test_frames": len(cases),
        "frames_without_part": len(cases) - len(scorer.kinds_with_part),
        "studies": {name: {row.name: scorer.figures(row) for row in table} for name, table in tables.items()},
    }


def fit_input_of(samples: Samples, options: Options, progress: Progress = silent) -> tuple[FitInput, Array]:
    """The crops of the good parts, and which part each shows, counted from 0 in the order of the frames."""
    view = view_for(samples.good, samples.empty, options)
    if not (view.uses_colour and view.uses_depth):
        raise InputError(f"{samples.good[0].origin}: the studies map colour to shape and back, so they need both")
    examples = gather(view, samples.good, progress).examples
    if len(examples) < MIN_PARTS:
        raise InputError(f"{samples.good[0].origin}: a study needs {MIN_PARTS} good parts, and found {len(examples)}")
    _, part_of = np.unique([example.same_as for example in examples], return_inverse=True)
    return FitInput(view, [example.crop for example in examples], options, progress), part_of


@dataclass
class _MapResults:
    """The scores of one variant's map on the test frames so far."""

    outcomes: list[Outcome] = field(default_factory=list)
    pixels: PixelTally = field(default_factory=PixelTally)

    def add(self, case: Case, maps: Sequence[AnomalyMap]) -> None:
        """The line stops a frame with no part, or no finite score, so that ranks above all."""
        peaks = [float(part_map.values.max()) for part_map in maps]
        rank = max(peaks) if peaks and all(map(math.isfinite, peaks)) else math.inf
        self.outcomes.append(Outcome(case.frame.origin, case.kind, Reason.OK, "", rank))
        if case.kind == GOOD or case.mask is not None:
            blank = np.zeros(case.frame.size[::-1], np.float32)
            on_frame = [part_map.on_frame(case.frame.size) for part_map in maps]
            self.pixels.add(np.max([blank, *on_frame], axis=0), case.mask)


class _Scorer:
    """Scores test frames from several threads. Rows of one variant and one map share their results."""

    def __init__(self, view: View, subject: Subject, cases: Sequence[Case], rows: Iterable[Row]) -> None:
        self._view, self._subject, self._cases = view, subject, cases
        self._lock = threading.Lock()
        self._results = {(row.variant, row.map): _MapResults() for row in rows}
        self.kinds_with_part: dict[int, str] = {}  # by index, the kind of each case that shows a part

    def score(self, index: int) -> None:
        case = self._cases[index].conformed(self._view)
        read = [(crop, self._subject.read(crop)) for crop in self._crops(case)]
        for (variant, name), results in self._results.items():
            maps = [_map(crop, errors[variant], name) for crop, errors in read]
            with self._lock:
                results.add(case, maps)
        if read:
            self.kinds_with_part[index] = case.kind

    def figures(self, row: Row) -> dict[str, float | None]:
        results = self._results[row.variant, row.map]
        good = [outcome for outcome in results.outcomes if outcome.kind == GOOD]
        bad = [outcome for outcome in results.outcomes if outcome.kind != GOOD]
        figures = asdict(Figures.of(good, bad, PixelCurves.of([results.pixels])))
        return {name: figures[name] for name in AREAS}

    def draw(self, variant: Variant, folder: Path) -> None:
        """A picture for each kind: of its first case, and there of the part with the largest error."""
        first_of_kind = {kind: index for index, kind in sorted(self.kinds_with_part.items(), reverse=True)}
        folder.mkdir(parents=True, exist_ok=True)
        for kind, index in first_of_kind.items():
            read = [(crop, self._subject.read(crop)[variant]) for crop in self._crops(self._cases[index])]
            crop, errors = max(read, key=lambda pair: _largest_product(pair[1]))
            if len(errors.places):
                (folder / f"{kind}.png").write_bytes(encoded(features_picture(crop, errors), ".png"))

    def _crops(self, case: Case) -> list[Crop]:
        if why := self._view.mismatch(case.frame):
            raise InputError(f"{case.frame.origin}: {why}")
        return [self._view.crop(case.frame, part) for part in self._view.detect(case.frame).parts if part.whole]


def _largest_product(errors: Errors) -> float:
    return float((errors.colour * errors.shape).max(initial=0))


def _map(crop: Crop, errors: Errors, name: str) -> AnomalyMap:
    values = errors.whole if name == ALL_TERMS else errors.drawn(FUSIONS[name](errors.colour, errors.shape))
    return AnomalyMap(np.asarray(values, np.float32), crop.cells_to_frame(errors.cell_px))
