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
from .plan import FUSIONS, STUDIES, WHOLE, Row, Trial, rows_of, vet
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
    vet(options, studies)
    fit_input, part_of = fit_input_of(samples, options, progress)
    parts = int(part_of.max()) + 1
    tables = {name: list(rows_of(name, options, parts)) for name in STUDIES if name in studies}
    rows = [row for table in tables.values() for row in table]
    trials = {row.trial: np.flatnonzero(part_of < (row.trial.shots or parts)) for row in rows}
    subject = import_module(f".{options.method}", __package__).subject_for(fit_input, trials)
    bench = _Bench(fit_input.view, subject, cases, rows)
    side_by_side([partial(bench.score, index) for index in range(len(cases))], "Scoring test frames", progress)
    if pictures:
        bench.draw(Trial(options.size), pictures)
    return {
        "method": options.method,
        "size": options.size,
        "good_parts": parts,
        "test_frames": len(cases),
        "frames_without_part": len(cases) - len(bench.shown),
        "studies": {name: {row.name: bench.figures(row) for row in table} for name, table in tables.items()},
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
class _Sheet:
    """What one map has made of the frames so far."""

    outcomes: list[Outcome] = field(default_factory=list)
    pixels: PixelTally = field(default_factory=PixelTally)

    def add(self, case: Case, maps: Sequence[AnomalyMap]) -> None:
        """The line stops a frame with no part, or no finite score, so that ranks above all."""
        peaks = [float(one.values.max()) for one in maps]
        rank = max(peaks) if peaks and all(map(math.isfinite, peaks)) else math.inf
        self.outcomes.append(Outcome(case.frame.origin, case.kind, Reason.OK, "", rank))
        if case.kind == GOOD or case.mask is not None:
            blank = np.zeros(case.frame.size[::-1], np.float32)
            self.pixels.add(np.max([blank, *(one.on_frame(case.frame.size) for one in maps)], axis=0), case.mask)


class _Bench:
    """Rows that share a trial and a map share a sheet."""

    def __init__(self, view: View, subject: Subject, cases: Sequence[Case], rows: Iterable[Row]) -> None:
        self._view, self._subject, self._cases, self._lock = view, subject, cases, threading.Lock()
        self._sheets = {(row.trial, row.map): _Sheet() for row in rows}
        self.shown: dict[int, str] = {}  # the kind of each case that shows a part

    def score(self, index: int) -> None:
        case = self._cases[index]
        read = [(crop, self._subject.read(crop)) for crop in self._crops(case)]
        for (trial, name), sheet in self._sheets.items():
            maps = [_map(crop, errors[trial], name) for crop, errors in read]
            with self._lock:
                sheet.add(case, maps)
        if read:
            self.shown[index] = case.kind

    def figures(self, row: Row) -> dict[str, float | None]:
        sheet = self._sheets[row.trial, row.map]
        good, bad = ([one for one in sheet.outcomes if (one.kind == GOOD) is sound] for sound in (True, False))
        figures = asdict(Figures.of(good, bad, PixelCurves.of([sheet.pixels])))
        return {name: figures[name] for name in AREAS}

    def draw(self, trial: Trial, folder: Path) -> None:
        firsts = {kind: index for index, kind in sorted(self.shown.items(), reverse=True)}
        folder.mkdir(parents=True, exist_ok=True)
        for kind, index in firsts.items():
            read = [(crop, self._subject.read(crop)[trial]) for crop in self._crops(self._cases[index])]
            crop, errors = max(read, key=lambda own: (own[1].colour * own[1].shape).max(initial=0))
            if len(errors.places):
                (folder / f"{kind}.png").write_bytes(encoded(features_picture(crop, errors), ".png"))

    def _crops(self, case: Case) -> list[Crop]:
        if why := self._view.mismatch(case.frame):
            raise InputError(f"{case.frame.origin}: {why}")
        return [self._view.crop(case.frame, part) for part in self._view.detect(case.frame).parts if part.whole]


def _map(crop: Crop, errors: Errors, name: str) -> AnomalyMap:
    values = errors.whole if name == WHOLE else errors.drawn(FUSIONS[name](errors.colour, errors.shape))
    return AnomalyMap(np.asarray(values, np.float32), crop.cells_to_frame(errors.cell_px))
