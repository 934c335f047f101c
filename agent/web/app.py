"""The page's files, its API, the metrics and the health check, as one WSGI application."""

from dataclasses import asdict
from functools import partial
from typing import Any

from flask import Flask, Response, jsonify
from pydantic import ValidationError
from werkzeug.exceptions import HTTPException

from depthgate.models.errors import InputError, causes

from ..inspection.handshake import Refused
from ..inspection.state import Line
from ..service.metrics import Metrics
from .access import Door
from .archive import Archive
from .cached_response import SharedAnswer
from .camera import describe_camera
from .history_api import FOR_A_VERDICT_S, part_routes, search_routes
from .live import Live
from .process_api import process_routes
from .setup_api import command_routes, setup_routes

LIVE_EVERY_S, CAMERA_EVERY_S = 0.4, 0.4


def make_app(line: Line) -> Flask:
    app, archive, metrics = Flask(__name__), Archive(line), Metrics(line)
    Door(app, line.config)
    for api in (
        search_routes(line, archive),
        part_routes(line, archive),
        setup_routes(line, archive),
        process_routes(line),
        command_routes(line),
    ):
        app.register_blueprint(api, url_prefix="/api")
    for kind in HTTPException, ValidationError, Refused, InputError:
        app.register_error_handler(kind, _refusal)
    shared = {
        "live": SharedAnswer(line, Live(line, archive).describe, LIVE_EVERY_S),
        "camera": SharedAnswer(line, partial(describe_camera, line, archive), CAMERA_EVERY_S),
    }

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/<any(live, camera):name>")
    def watch(name: str) -> Response:
        return Response(shared[name].json(), mimetype="application/json")

    @app.get("/api/status")
    def status() -> dict[str, Any]:
        line.handshake.settled(FOR_A_VERDICT_S)
        return {"status": asdict(line.status())}

    @app.get("/healthz")
    def health() -> tuple[dict[str, str], int]:
        state = line.state
        return {"state": state}, 200 if state == "ready" else 503

    @app.get("/metrics")
    def scrape() -> Response:
        return Response(metrics.text(), content_type="text/plain; version=0.0.4; charset=utf-8")

    return app


def _refusal(error: Exception) -> tuple[Response, int]:
    if isinstance(error, HTTPException):
        return jsonify(error=error.description), error.code or 500
    if isinstance(error, ValidationError):
        return jsonify(error=causes(error)), 400
    return jsonify(error=str(error)), 400 if isinstance(error, Refused) else 409
