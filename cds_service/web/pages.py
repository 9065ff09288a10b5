"""What every page shares: its look, its security headers, and errors that a person can read."""

import logging
from collections.abc import Sequence
from urllib.parse import urlsplit

from flask import Blueprint, Flask, Response, g, render_template, request
from werkzeug.exceptions import HTTPException

from cds_service.config import Config
from cds_service.hooks import logs
from cds_service.hooks.replies import error_reply

log = logging.getLogger(__name__)

_SECTIONS = "app", "models"
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'"
)
_TITLES = {404: "There is no such page", 413: "That was too much to send"}


class Problem(Exception):
    """Shown to the user and logged, so it holds no token or patient data."""

    def __init__(self, status: int, title: str, advice: str) -> None:
        super().__init__(title)
        self.status, self.title, self.advice = status, title, advice


def install(site: Flask, config: Config) -> None:
    """Whatever is under /app or /models is a page. Templates start their links with `root`."""
    site.jinja_env.trim_blocks = site.jinja_env.lstrip_blocks = True
    site.jinja_env.globals["root"] = urlsplit(config.public_url or "").path.rstrip("/")
    site.register_blueprint(Blueprint("look", __name__, "static", "/app/static", "templates"))

    @site.errorhandler(Exception)
    def fail(error: Exception) -> Response:
        return error_page(error) if _is_page() else error_reply(error)

    @site.after_request
    def finish(response: Response) -> Response:
        if _is_page():
            g.route = "app"
            secure(response, g.get("frame_origins", ()))
        return response


def secure(response: Response, frame_origins: Sequence[str] = ()) -> Response:
    ancestors = f"; frame-ancestors {' '.join(frame_origins)}" if frame_origins else ""
    response.headers["Content-Security-Policy"] = _POLICY + ancestors
    response.headers["Referrer-Policy"] = "no-referrer"
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers.setdefault("Cache-Control", "no-store")
    return response


def _is_page() -> bool:
    return request.path[1:].partition("/")[0] in _SECTIONS


def error_page(error: Exception) -> Response:
    match error:
        case Problem():
            problem = error
            log.warning("answered %d: %s. %s", error.status, error.title, error.advice)
        case HTTPException(code=int(status)):
            problem = Problem(status, _TITLES.get(status, error.name), error.description or "")
        case _:
            log.error("the request failed", exc_info=error)
            problem = Problem(500, "Something went wrong", "The fault has been logged.")
    page = render_template("problem.html", problem=problem, reference=logs.request_id.get())
    return Response(page, problem.status)
