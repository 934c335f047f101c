"""The API behind the History view."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal, TypeVar

from flask import Blueprint, Response, request
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, field_validator
from werkzeug.exceptions import BadRequest, NotFound

from depthgate.calibration.report.pictures import height_picture, inline
from depthgate.models.verdict import Reason
from depthgate.models.view import View

from ..inspection.state import StationState
from ..record.database import reading
from ..record.marks import boxes_of, marks
from ..record.query import Filter, scored_threshold
from . import history
from .archive import Archive
from .cached_response import let_verdict_go_first
from .expected import good_part_pictures
from .export import csv_of
from .pictures import part_pictures, thumbnail
from .run_chart import run_chart

REASONS = [reason.name.lower() for reason in Reason]
PART = f"/parts/<int(max={2**63 - 1}):result_id>"

SqlInteger = Annotated[int, Field(ge=0, lt=2**63)]
S = TypeVar("S", bound="_Search")


class _Search(BaseModel):
    model_config = ConfigDict(extra="forbid")

    part_id: str | None = None
    search: str | None = Field(None, max_length=256)
    verdict: Literal["pass", "reject", "fault"] | None = None
    reason: str | None = None
    recipe: str | None = None
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None
    before_ms: SqlInteger | None = None
    before_id: SqlInteger = 0

    @field_validator("reason")
    @classmethod
    def _known(cls, reason: str) -> str:
        if reason not in REASONS:
            raise ValueError(f"expected one of {', '.join(REASONS)}")
        return reason

    @classmethod
    def from_request(cls: type[S]) -> S:
        return cls.model_validate(request.args.to_dict())

    def filter(self, database: sqlite3.Connection) -> Filter:
        wanted = Filter(**self.model_dump(exclude={"search", "before_ms", "before_id"}))
        return history.searched(database, wanted, self.search) if self.search and self.search.strip() else wanted


class _MeasurementSearch(_Search):
    name: str | None = Field(None, exclude=True)


def search_routes(state: StationState, archive: Archive) -> Blueprint:
    api = Blueprint("search", __name__)

    @contextmanager
    def record() -> Iterator[sqlite3.Connection]:
        let_verdict_go_first(state.handshake)
        with reading(archive.folder) as database:
            yield database

    @api.get("/choices")
    def choices() -> dict[str, Any]:
        with record() as database:
            return {"reasons": REASONS, "recipes": history.recipe_names(database)}

    @api.get("/parts")
    def parts() -> dict[str, Any]:
        search = _Search.from_request()
        with record() as database:
            wanted = search.filter(database)
            page = history.page(database, wanted, search.before_ms, search.before_id)
            count = history.count(database, wanted)
        page |= {"count": min(count, history.MAX_COUNT), "count_is_whole": count <= history.MAX_COUNT}
        marked = marks(state.config.state_dir)
        return page | {"parts": [part | {"mark": marked.get(part["id"])} for part in page["parts"]]}

    @api.get("/parts.csv")
    def export() -> Response:
        with record() as database:
            wanted = _Search.from_request().filter(database)
            if history.count(database, wanted) > history.MAX_COUNT:
                raise BadRequest(f"Over {history.MAX_COUNT:,} parts match. Export a shorter time.")
        response = Response(csv_of(archive.folder, wanted), mimetype="text/csv")
        response.headers["Content-Disposition"] = "attachment; filename=parts.csv"
        return response

    @api.get("/trend")
    def trend() -> dict[str, Any]:
        with record() as database:
            return history.trend(database, _Search.from_request().filter(database))

    @api.get("/measurements")
    def measurements() -> dict[str, Any]:
        search = _MeasurementSearch.from_request()
        with record() as database:
            return run_chart(database, search.filter(database), search.name)

    @api.get("/defects")
    def defects() -> dict[str, Any]:
        with record() as database:
            answer = history.defect_spots(database, _Search.from_request().filter(database))
        view = archive.view(answer["recipe_sha"]) if answer["spots"] else None
        return answer | {"picture": _picture_of_usual_part(view) if view else None}

    return api


def part_routes(state: StationState, archive: Archive) -> Blueprint:
    api = Blueprint("part", __name__)
    state_dir = state.config.state_dir

    @api.get(PART)
    def part(result_id: int) -> dict[str, Any]:
        result = archive.result(result_id)
        mark = marks(state_dir).get(result_id)
        boxes = boxes_of(state_dir, result_id) if mark == "bad" else []
        lines = archive.lines(result["recipe_sha"]) if result.get("measurements") else {}
        return result | {"picture": bool(result["picture"]), "mark": mark, "boxes": boxes, "lines": lines}

    @api.get(f"{PART}/pictures")
    def pictures(result_id: int) -> dict[str, Any]:
        let_verdict_go_first(state.handshake)
        result, frame = archive.result(result_id), archive.frame(result_id)
        if frame is None:
            raise NotFound("No picture of this part is kept. The record keeps rejects, near misses and recent passes.")
        view, anomaly_map, threshold = (
            archive.view(result["recipe_sha"]),
            archive.map(result_id),
            scored_threshold(result),
        )
        if "small" in request.args and anomaly_map and threshold:
            return thumbnail(frame, view, anomaly_map, threshold)
        return part_pictures(frame, view, anomaly_map, threshold)

    @api.get(f"{PART}/expected")
    def expected(result_id: int) -> dict[str, Any]:
        sha = archive.result(result_id)["recipe_sha"]
        recipe = archive.metadata(sha)
        if recipe is None:
            raise NotFound("The station no longer holds the recipe that judged this part.")
        if recipe.needs_label or not recipe.thresholds:
            raise NotFound("This recipe has no one good part to show.")
        let_verdict_go_first(state.handshake)
        return good_part_pictures(recipe.file, sha)

    return api


def _picture_of_usual_part(view: View) -> str | None:
    if view.cutter.usual_colour is not None:
        return inline(view.cutter.usual_colour)
    if view.cutter.usual_shape is not None:
        return inline(height_picture(view.cutter.usual_shape[..., 0]))
    return None
