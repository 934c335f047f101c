"""What a belt, a fixture and a surface each do for a view."""

from typing import NamedTuple, Protocol

from ..arrays import Array
from ..geometry.crop import Colours, Patch
from ..geometry.optics import CoarseGrid, Optics
from ..geometry.parts import Part
from ..verdict import Finding


class Survey(NamedTuple):
    parts: tuple[Part, ...]
    rise_mm: Array | None  # each cell's height over the empty scene
    bare: Array | None  # the cells that show no part
    cleated: Array | None = None  # the cells (uint8) on or beside a cleat


class Scene(Protocol):
    @property
    def has_parts(self) -> bool:
        """True if it shows things with an outline and a pose, each with a verdict. Tiles of material have none."""

    @property
    def fixed_places(self) -> int:
        """How many nests or tiles each frame shows. They get one verdict as a whole. 0 where parts come and go."""

    @property
    def why_not_followed(self) -> str | None:
        """Why `free` mode cannot follow it, with the remedy, in words that come after the recipe's name."""

    @property
    def learned_empty(self) -> str | None:
        """What to call it, if it can only be learned with frames of it empty."""

    def survey(self, optics: Optics, coarse: CoarseGrid) -> Survey:
        """What there is to inspect."""

    def cleared(self, optics: Optics, patch: Patch, part: Part, usual: Colours | None) -> Patch:
        """The patch as if its part lay alone on level ground. With `usual`, also on plain belt in the usual light."""

    def conclude(self, findings: list[Finding]) -> list[Finding]:
        """What one frame reports, given a finding for each of its parts."""

    def in_words(self) -> list[str]:
        """For the summary of a calibration."""
