"""The API behind the Set-up view, and every change. The station's own commands carry those out."""

from typing import Any

from flask import Blueprint, g, request
from pydantic import TypeAdapter
from werkzeug.exceptions import NotFound

from ..inspection.state import Line
from ..record import audit
from ..record.database import reading
from ..record.marks import marks
from ..service import commands
from . import history
from .archive import Archive, Gist
from .camera import describe_frame
from .pictures import jpeg

AUDITED = 100
ARGUMENTS = TypeAdapter(dict[str, Any])


def command_routes(line: Line) -> Blueprint:
    api = Blueprint("commands", __name__)

    @api.post("/<any(activate, rollback, revise, mark, label):name>")
    def command(name: str) -> dict[str, Any]:
        return commands.run(line, "web", name, ARGUMENTS.validate_json(request.data), g.user) or {}

    @api.get("/changes/<int:change_id>")
    def change(change_id: int) -> dict[str, Any]:
        return commands.run(line, "web", "change", {"id": change_id}) or {}

    @api.get("/recipes")
    def recipes() -> dict[str, Any]:
        return commands.run(line, "web", "recipes", {}) or {}

    @api.get("/audit")
    def trail() -> dict[str, Any]:
        return {"entries": audit.entries(line.config.state_dir)[::-1][:AUDITED]}

    return api


def setup_routes(line: Line, archive: Archive) -> Blueprint:
    api = Blueprint("setup", __name__)

    @api.get("/setup")
    def setup() -> dict[str, Any]:
        """Scores by another fit of the product say nothing of this one's threshold, so they are left out."""
        serving, marked = line.serving, marks(line.config.state_dir)
        if not (gist := archive.gist(serving.sha)):
            raise NotFound("The recipe has not loaded yet.")
        with reading(archive.folder) as database:
            recent = history.recent_scores(database, serving.name)
        alike = {sha for sha in {row["sha"] for row in recent} if (own := archive.gist(sha)) and own.fit == gist.fit}
        scores = [_as_first(row, gist) | {"mark": marked.get(row["id"])} for row in recent if row.pop("sha") in alike]
        facts = {"size": gist.view.size, "region": gist.view.region, "thresholds": gist.thresholds}
        named = {"recipe": serving.name, "recipe_sha": serving.sha}
        return {**named, **facts, "needs_label": gist.needs_label, "scores": scores}

    @api.get("/good-part")
    def good_part() -> dict[str, Any]:
        """Areas to ignore turn with the part, so they are drawn on a still picture of one."""
        with reading(archive.folder) as database:
            passes, marked = history.kept_passes(database, line.serving.name), marks(line.config.state_dir)
        result_id = next((one for one in passes if marked.get(one) != "bad"), 0)
        frame, view = archive.frame(result_id), archive.view(line.serving.sha)
        if not (frame and view and frame.size == view.size):
            raise NotFound("The record holds no picture of a passed part to draw on. Run some good parts first.")
        picture = describe_frame(frame, view.region)["picture"] if frame.colour is None else jpeg(frame.colour)
        return {"id": result_id, "picture": picture}

    return api


def _as_first(row: history.Row, gist: Gist) -> history.Row:
    """With the score in the first check's units, of the worst check whose threshold moves with the first's."""
    scores = [check["score"] for check in row.pop("checks")][: max(len(gist.thresholds) - gist.needs_label, 1)]
    scaled = (score * (gist.thresholds[0] / own) for score, own in zip(scores, gist.thresholds, strict=False))
    return row | {"score": max(scaled)}
