"""How a method describes itself to calibration. Importing a description loads neither numpy nor torch."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from ..options import SIZES, Options
from ..progress import Progress

if TYPE_CHECKING:
    from depthgate.models.inspector import Inspector
    from depthgate.models.recipe import Contents, Recipe

    from ..outcome import Calibration


class Figures(Protocol):
    """What `depthgate evaluate` prints, with `--json` and without."""

    def to_dict(self) -> dict[str, Any]: ...

    def in_words(self) -> list[str]: ...


@dataclass(frozen=True)
class OwnData:
    """The entry points of a method that reads its own layout of folders, and not good and bad parts."""

    calibrate: Callable[[Path, Options, Progress, "Recipe | None"], "Calibration"]  # the recipe is that of --add-to
    is_test_data: Callable[["Contents", Path], bool]  # whether `evaluate` is to test this method on the folder
    evaluate: Callable[["Inspector", Path], Figures]
    found: Callable[[Path, str], list[str]]  # what the folder's `train` or `test` holds, in words


@dataclass(frozen=True)
class Method:
    """Without `own_data`, a method learns from crops of good parts, through `fit_for(fit_input)` in its `fit.py`."""

    options: tuple[str, ...] = ()  # those of METHOD_OPTIONS that it reads
    sizes: tuple[str, ...] = SIZES
    check_options: Callable[[Options], None] | None = None  # raises InputError for values that it cannot use
    own_data: Callable[[], OwnData] | None = None  # a function, so that the method's code loads only when it is used
