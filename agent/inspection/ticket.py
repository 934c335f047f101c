"""A ticket stands for one verdict that is due, from a part's arrival until its result has gone out."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

from depthgate.models.frame import Frame
from depthgate.models.geometry.layout import Layout
from depthgate.models.geometry.parts import Part
from depthgate.models.result import Result
from depthgate.models.verdict import Finding

from ..config import StationFile
from .pipeline import Pipeline


@dataclass(frozen=True)
class RecipeIdentity:
    """How results and the status name a recipe. Until it has loaded, only its name and number are known."""

    name: str
    number: int
    sha: str = ""
    runtime: str | None = None


@dataclass(eq=False, kw_only=True)
class Ticket:
    started_s: float  # when its deadline began: at the trigger, or else at the exposure
    pipeline: Pipeline | None  # which judges it; None while the station has none
    awaited_product: str | None = None  # what the PLC had asked for and `pipeline` does not serve
    part_id: str | None = None
    seq: int | None = None
    label: str | None = None
    frame: Frame | None = None
    frame_name: str = ""  # outlasts `frame`, which is let go to save memory
    part: Part | None = None  # so that even a deadline's fault has its lane and position
    other_sightings: Sequence[tuple[Frame, Part]] = ()  # of the part, over which its measurements may be averaged
    turn_degrees: float = 0.0  # from the recipe's x to the travel that was measured on the line
    finding: Finding | None = None
    result: Result | None = None  # once it has gone out

    def to_result(
        self, finding: Finding, result_id: int, recipe: RecipeIdentity, config: StationFile, now_s: float
    ) -> Result:
        """Add the part's identity, position and times to a finding. The verdict stays as it is."""
        now = datetime.now(timezone.utc)
        exposed_s = self.frame.exposed_s if self.frame else self.started_s
        if finding.seen_s is not None:  # the PLC needs an age and a position of the same moment
            exposed_s = finding.seen_s
        if self.part:
            finding = self.part.placed(finding)
        if self.turn_degrees:
            finding = finding.moved(Layout(travel_degrees=self.turn_degrees).place)
        return Result(
            finding=config.cell.placed(finding),
            station=config.station,
            id=result_id,
            frame=self.frame_name,
            recipe=recipe.name,
            recipe_sha=recipe.sha,
            recipe_number=recipe.number,
            captured_at=now + timedelta(seconds=exposed_s - now_s),
            valid_until=now + timedelta(seconds=self.started_s + config.trigger.deadline_s - now_s),
            age_ms=(now_s - exposed_s) * 1000,
            exposed_s=exposed_s,
            part_id=self.part_id,
            label=self.label,
            simulated=not config.camera.live,
        )
