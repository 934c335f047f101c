"""The report of a shift, a day or a batch, and the groups of rejects that wait for a name."""

from datetime import date, datetime, timezone
from typing import Any

from flask import Blueprint, Response, request
from pydantic import BaseModel, ConfigDict, Field
from werkzeug.exceptions import BadRequest

from depthgate.models.errors import InputError

from ..inspection.state import StationState
from ..record.kinds import unnamed_groups
from ..reports.period import Choice, period_of
from .cached_response import let_verdict_go_first
from .documents import report_of

# A report has its style and its pictures inside it, and no script.
REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"


class _Report(BaseModel):
    model_config = ConfigDict(extra="forbid")

    since: datetime | None = None
    until: datetime | None = None
    day: date | None = None
    shift: str | None = Field(None, max_length=32)
    batch: str | None = Field(None, max_length=128)


def report_routes(state: StationState) -> Blueprint:
    api = Blueprint("report", __name__)

    @api.get("/report")
    def report() -> Response:
        config, choice = state.config, Choice(**_Report.model_validate(request.args.to_dict()).model_dump())
        try:
            period = period_of(choice, config.calendar, datetime.now(timezone.utc))
        except InputError as error:
            raise BadRequest(str(error)) from None
        page = report_of(config, period)
        return Response(page, mimetype="text/html", headers={"Content-Security-Policy": REPORT_POLICY})

    @api.get("/kinds")
    def kinds() -> dict[str, Any]:
        let_verdict_go_first(state.handshake)
        product = state.recipe.name
        namer = state.kinds.namer(product, state.pipeline.recipe.named if state.pipeline else ())
        return {"kinds": namer.kinds, "groups": unnamed_groups(state.config.state_dir, product, namer)}

    return api
