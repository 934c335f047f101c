"""The API for drawing areas to ignore: a part to draw on, and the areas in force."""

from typing import Any

import numpy as np
from flask import Blueprint, request
from werkzeug.exceptions import NotFound

from depthgate.calibration.revision.ignored import ignored_in
from depthgate.models.frame import Frame
from depthgate.models.geometry.crop import Ignored
from depthgate.models.geometry.parts import Part
from depthgate.models.view import View

from ...inspection.state import StationState
from ...record.database import reading
from ...record.marks import marks
from ...record.query import Filter
from .. import history
from ..archive import Archive, RecipeMetadata
from ..camera import describe_frame
from ..pictures import crop_pictures, jpeg, upright_picture

MAX_PARTS = 20  # among which a person can choose one to draw on


def area_routes(state: StationState, archive: Archive) -> Blueprint:
    api = Blueprint("areas", __name__)

    def kept_parts(verdict: str) -> list[int]:
        with reading(archive.folder) as database:
            return history.with_pictures(database, Filter(verdict=verdict, recipe=state.recipe.name), MAX_PARTS)

    @api.get("/areas")
    def areas() -> dict[str, Any]:
        recipe, metadata = archive.in_use()
        part_ids = sorted(kept_parts("reject") + kept_parts("pass"), reverse=True)
        result_id = request.args.get("part", next(iter(part_ids), 0), type=int)
        frame = archive.frame(result_id) if result_id in part_ids else None
        return {"recipe": recipe.name, "recipe_sha": recipe.sha, "parts": part_ids, "part": result_id} | _drawing(
            metadata, frame
        )

    @api.get("/good-part")
    def good_part() -> dict[str, Any]:
        marked = marks(state.config.state_dir)
        result_id = next((result_id for result_id in kept_parts("pass") if marked.get(result_id) != "bad"), 0)
        frame, view = archive.frame(result_id), archive.view(state.recipe.sha)
        if not (frame and view and frame.size == view.size):
            raise NotFound("The record holds no picture of a passed part.")
        picture = describe_frame(frame, view.region)["picture"] if frame.colour is None else jpeg(frame.colour)
        return {"id": result_id, "picture": picture}

    return api


def _drawing(metadata: RecipeMetadata, frame: Frame | None) -> dict[str, Any]:
    """On the frame's part as the recipe in use crops it, or else on the usual part."""
    view = metadata.view
    ignored = view.cutter.ignored
    if frame and (part := _middle_part(view, frame)):
        picture = upright_picture(view, frame, part)
        ignored = ignored_in(view, frame, part) if metadata.has_ignored else None
    elif metadata.has_ignored and not ignored:
        raise NotFound("The areas in force can be shown only on a part. Send one through.")
    else:
        usual = crop_pictures(view, view.cutter.usual_colour, view.cutter.usual_shape)
        picture, part = usual["colour"] or usual["height"], None
    return {
        "picture": picture,
        "is_usual": part is None,
        "size": view.cutter.size,
        "areas": _boxes(ignored, view.cutter.size),
        "is_round": view.cutter.is_round,
        "all_round": ignored.all_round if ignored else True,
    }


def _middle_part(view: View, frame: Frame) -> Part | None:
    whole = [part for part in view.detect(frame).parts if part.whole]
    return min(whole, key=lambda part: np.hypot(*np.subtract((part.x_px, part.y_px), view.spot_px)), default=None)


def _boxes(ignored: Ignored | None, size: tuple[int, int]) -> list[list[float]]:
    """The box around each area, as shares of the crop."""
    if ignored is None:
        return []
    corners = np.clip((ignored.areas.astype(float) + 0.5) / size, 0, 1)
    return [np.round([*area.min(axis=0), *np.ptp(area, axis=0)], 4).tolist() for area in corners]
