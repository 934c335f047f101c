"""The API behind the History view."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

from flask import Blueprint, Response, request
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, field_validator
from werkzeug.exceptions import NotFound

from depthgate.calibration.report.pictures import height_picture, inline
from depthgate.models.verdict import Reason
from depthgate.models.view import View

from ..inspection.state import Line
from ..record.database import reading
from ..record.marks import marks
from ..record.query import Filter
from . import history
from .archive import Archive
from .expected import Expectations
from .pictures import part_pictures

REASONS = [reason.name.lower() for reason in Reason]
PART = f"/parts/<int(max={2**63 - 1}):result_id>"
FOR_A_VERDICT_S = 0.05

Whole = Annotated[int, Field(ge=0, lt=2**63)]


class _Search(BaseModel):
    model_config = ConfigDict(extra="forbid")

    part_id: str | None = None
    verdict: Literal["pass", "reject", "fault"] | None = None
    reason: str | None = None
    recipe: str | None = None
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None
    before_ms: Whole | None = None
    before_id: Whole = 0

    @field_validator("reason")
    @classmethod
    def _known(cls, reason: str) -> str:
        if reason not in REASONS:
            raise ValueError(f"expected one of {', '.join(REASONS)}")
        return reason

    @classmethod
    def asked(cls) -> "_Search":
        return cls.model_validate(request.args.to_dict())

    @property
    def filter(self) -> Filter:
        return Filter(**self.model_dump(exclude={"before_ms", "before_id"}))


def search_routes(line: Line, archive: Archive) -> Blueprint:
    api = Blueprint("search", __name__)

    @contextmanager
    def record() -> Iterator[sqlite3.Connection]:
        line.handshake.settled(FOR_A_VERDICT_S)
        with reading(archive.folder) as database:
            yield database

    @api.get("/choices")
    def choices() -> dict[str, Any]:
        with record() as database:
            return {"reasons": REASONS, "recipes": history.recipe_names(database)}

    @api.get("/parts")
    def parts() -> dict[str, Any]:
        search, marked = _Search.asked(), marks(line.config.state_dir)
        with record() as database:
            found = history.page(database, search.filter, search.before_ms, search.before_id)
        return found | {"parts": [part | {"mark": marked.get(part["id"])} for part in found["parts"]]}

    @api.get("/trend")
    def trend() -> dict[str, Any]:
        with record() as database:
            return history.trend(database, _Search.asked().filter)

    @api.get("/defects")
    def defects() -> dict[str, Any]:
        with record() as database:
            found = history.gathering(database, _Search.asked().filter)
        view = archive.view(found["recipe_sha"]) if found["spots"] else None
        return found | {"picture": view and _usual_part(view)}

    return api


def part_routes(line: Line, archive: Archive) -> Blueprint:
    api, expectations = Blueprint("part", __name__), Expectations(line, archive)

    @api.get(PART)
    def part(result_id: int) -> dict[str, Any]:
        result = archive.result(result_id)
        return result | {"picture": bool(result["picture"]), "mark": marks(line.config.state_dir).get(result_id)}

    @api.get(f"{PART}/pictures")
    def pictures(result_id: int) -> dict[str, Any]:
        line.handshake.settled(FOR_A_VERDICT_S)
        result = archive.result(result_id)
        if not (frame := archive.frame(result_id)):
            raise NotFound("No picture of this part is kept. The record keeps rejects, and some passes and faults.")
        threshold = (result["late"] or result)["threshold"]
        return part_pictures(frame, archive.view(result["recipe_sha"]), archive.map(result_id), threshold)

    @api.get(f"{PART}/expected")
    def expected(result_id: int) -> Response:
        return Response(expectations.json(result_id), mimetype="application/json")

    return api


def _usual_part(view: View) -> str | None:
    if view.cutter.usual_colour is not None:
        return inline(view.cutter.usual_colour)
    return None if view.cutter.usual_shape is None else inline(height_picture(view.cutter.usual_shape[..., 0]))
