"""The page's files, its API, the metrics and the health check, as one WSGI application."""

from dataclasses import asdict
from functools import partial
from typing import Any

from flask import Flask, Response, jsonify
from pydantic import ValidationError
from werkzeug.exceptions import HTTPException

from depthgate.models.errors import InputError, causes

from ..inspection.port import Refused
from ..inspection.state import StationState
from ..service.commands import Commands
from ..service.metrics import Metrics
from .access import AccessControl
from .archive import Archive
from .cached_response import CachedResponse, let_verdict_go_first
from .camera import describe_camera
from .history_api import part_routes, search_routes
from .live import LiveView
from .process_api import process_routes
from .report_api import report_routes
from .setup.areas_api import area_routes
from .setup.guide import Guide
from .setup.guide_api import guide_routes
from .setup.recipes_api import command_routes, setup_routes

# However many viewers there are, these answers are made no more often.
LIVE_EVERY_S = 0.4
CAMERA_EVERY_S = 0.4


def make_app(state: StationState, commands: Commands, guide: Guide) -> Flask:
    app = Flask(__name__)
    AccessControl(app, state.config)
    archive = Archive(state)
    metrics = Metrics(state)
    live_view = LiveView(state, archive)

    def overview() -> dict[str, Any]:
        """What every view shows."""
        change = commands.run("latest_change", {})
        return {"status": asdict(state.status()), **live_view.flow(), **change, "guide": guide.outline()}

    live = CachedResponse(state.handshake, lambda: overview() | live_view.describe(), LIVE_EVERY_S)
    camera = CachedResponse(state.handshake, partial(describe_camera, state, archive), CAMERA_EVERY_S)
    for blueprint in (
        search_routes(state, archive),
        part_routes(state, archive),
        setup_routes(state, archive),
        process_routes(state.config.state_dir),
        report_routes(state),
        area_routes(state, archive),
        guide_routes(guide),
        command_routes(state, commands),
    ):
        app.register_blueprint(blueprint, url_prefix="/api")
    for error_type in HTTPException, ValidationError, Refused, InputError:
        app.register_error_handler(error_type, _error_response)

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/live")
    def live_json() -> Response:
        return Response(live.json(), mimetype="application/json")

    @app.get("/api/camera")
    def camera_view() -> Response:
        return Response(camera.json(), mimetype="application/json")

    @app.get("/api/status")
    def status() -> dict[str, Any]:
        let_verdict_go_first(state.handshake)
        return overview()

    @app.get("/healthz")
    def health() -> tuple[dict[str, str], int]:
        current = state.current
        return {"state": current}, 200 if current == "ready" else 503

    @app.get("/metrics")
    def scrape() -> Response:
        return Response(metrics.text(), content_type="text/plain; version=0.0.4; charset=utf-8")

    return app


def _error_response(error: Exception) -> tuple[Response, int]:
    if isinstance(error, HTTPException):
        return jsonify(error=error.description), error.code or 500
    if isinstance(error, ValidationError):
        return jsonify(error=causes(error)), 400
    return jsonify(error=str(error)), 400 if isinstance(error, Refused) else 409
