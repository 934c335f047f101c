"""What a person asks the guide for, checked before any part is sent through."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from depthgate.calibration.methods.table import check_for_good_parts
from depthgate.calibration.options import MIN_PARTS, Options, SceneKind
from depthgate.calibration.revision.renew import require_good_parts_to_teach
from depthgate.models.scenes.fixture import Fixture

from ...inspection.port import ProductName, Refused, Request
from ...inspection.state import StationState
from ...recipes.picker import TRAITS
from ...recipes.recalibration import DEFAULT_PARTS
from ...recipes.store import RecipeStore
from ...service.commands import Box

# A new product; "these are good too"; and a new view, after the camera was moved.
GuideJob = Literal["fresh", "teach", "bind"]

MAX_PARTS = 300


class GuideRequest(Request):
    job: GuideJob
    # For a new product:
    product: ProductName | None = None
    scene: SceneKind = "belt"
    size: str = Options.size
    region: Box | None = None
    parts: int | None = Field(None, ge=MIN_PARTS, le=MAX_PARTS)


@dataclass(frozen=True)
class Plan:
    job: GuideJob
    product: str
    who: str
    parts: int  # to capture
    changes: dict[str, Any]  # to the calibration's Options
    shows_empty: bool  # a person clears the belt before the capture
    beside_line: bool  # a recipe serves meanwhile
    old_sha: str | None = None  # of the recipe that is revised
    old_file: Path | None = None

    @classmethod
    def of(cls, request: GuideRequest, state: StationState, who: str) -> "Plan":
        """Raises Refused or InputError."""
        parts = request.parts or DEFAULT_PARTS[request.job]
        store, pipeline = RecipeStore(state.config), state.pipeline
        if request.job == "fresh":
            product = _new_product(request, state, store)
            changes = {"scene": request.scene, "size": request.size, "roi": request.region}
            check_for_good_parts(Options(scene=request.scene, size=request.size))
            return cls("fresh", product, who, parts, changes, TRAITS[request.scene].can_be_empty, pipeline is not None)
        if pipeline is None:
            raise Refused("the station has no recipe to revise yet")
        old = pipeline.recipe
        require_good_parts_to_teach(old)
        copy = store.keep_copy(old)
        if copy is None:
            raise Refused("the station has no copy of the recipe in use, and none can be made")
        shows_empty = request.job == "bind" and old.view.scene.learned_empty is not None
        return cls(request.job, old.name, who, parts, {}, shows_empty, True, old.sha, copy)


def _new_product(request: GuideRequest, state: StationState, store: RecipeStore) -> str:
    product = (request.product or "").strip()
    if not product or product.startswith(".") or not product.isprintable():
        raise Refused("give the product a name")
    if any(row["current"] and row["name"] == product for row in store.listing() if "error" not in row):
        raise Refused(f"there is a product named {product} already; choose another name")
    if request.scene == "fixture" and state.config.trigger.mode == "free":
        raise Refused(f"trigger.mode: this recipe {Fixture.why_not_followed}")
    return product
