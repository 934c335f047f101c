"""The API behind the page's list of process alarms, and their clips."""

import base64
from dataclasses import asdict
from functools import lru_cache
from typing import Any

from flask import Blueprint
from werkzeug.exceptions import NotFound

from ..inspection.state import Line
from ..record.process import ProcessEvent, clip_jpegs, process_events

PICTURES = 40  # of one clip


def process_routes(line: Line) -> Blueprint:
    api = Blueprint("process", __name__)

    @lru_cache(2)
    def pictures_of(event: ProcessEvent) -> list[str]:
        return [f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}" for jpeg in clip_jpegs(event, PICTURES)]

    @api.get("/process")
    def events() -> dict[str, Any]:
        return {"events": [asdict(one) | {"clip": bool(one.clip)} for one in process_events(line.config.state_dir)]}

    @api.get("/process/<event_id>/clip")
    def clip(event_id: str) -> dict[str, Any]:
        event = next((one for one in process_events(line.config.state_dir) if one.id == event_id), None)
        if not (event and (pictures := pictures_of(event))):
            raise NotFound("No clip of this event is kept.")
        return {"pictures": pictures}

    return api
