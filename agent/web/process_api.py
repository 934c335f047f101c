"""The API behind the page's list of process alarms, and their clips."""

from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any

from flask import Blueprint
from werkzeug.exceptions import NotFound

from ..inspection.events import ProcessEvent
from ..record.process import clip_jpegs, process_events
from .pictures import data_uri

MAX_PICTURES = 40  # of one clip


def process_routes(state_dir: Path) -> Blueprint:
    api = Blueprint("process", __name__)

    @lru_cache(2)
    def pictures_of(event: ProcessEvent) -> list[str]:
        return [data_uri("jpeg", jpeg) for jpeg in clip_jpegs(event, MAX_PICTURES)]

    @api.get("/process")
    def events() -> dict[str, Any]:
        return {"events": [asdict(event) | {"clip": bool(event.clip)} for event in process_events(state_dir)]}

    @api.get("/process/<event_id>/clip")
    def clip(event_id: str) -> dict[str, Any]:
        event = next((event for event in process_events(state_dir) if event.id == event_id), None)
        pictures = pictures_of(event) if event else []
        if not pictures:
            raise NotFound("No clip of this event is kept.")
        return {"pictures": pictures}

    return api
