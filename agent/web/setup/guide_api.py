"""The API of the guide."""

from typing import Any

from flask import Blueprint, g, request
from pydantic import Field

from ...inspection.port import Request
from ..access import require_role
from .guide import Guide
from .plan import MAX_PARTS, GuideRequest


class _Fit(Request):
    leave_out: list[str] = Field([], max_length=MAX_PARTS)


class _Apply(Request):
    allow_escapes: bool = False


def guide_routes(guide: Guide) -> Blueprint:
    api = Blueprint("guide", __name__)
    steps = {
        "begin": lambda: guide.begin(GuideRequest.model_validate_json(request.data), g.who),
        "capture": guide.capture,
        "finish": guide.finish,
        "again": guide.again,
        "fit": lambda: guide.fit(_Fit.model_validate_json(request.data).leave_out),
        "try": guide.try_out,
        "apply": lambda: guide.apply(g.who, _Apply.model_validate_json(request.data).allow_escapes),
        "cancel": guide.cancel,
    }

    @api.get("/guide")
    def details() -> dict[str, Any]:
        return guide.details(max(request.args.get("after", 0, type=int), 0))

    @api.post(f"/guide/<any({', '.join(steps)}):name>")
    def step(name: str) -> dict[str, Any]:
        require_role("engineer")
        steps[name]()
        return {"guide": guide.outline()}

    return api
