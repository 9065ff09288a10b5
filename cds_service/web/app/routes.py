"""The app's addresses. The page's script calls those under /app/api."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated
from urllib.parse import parse_qsl, urlsplit

import msgspec
from flask import Blueprint, Response, abort, g, render_template, request
from msgspec import Meta

from cds_service.advice.interview import Interview
from cds_service.advice.text import sentence
from cds_service.features.registry import FEATURES
from cds_service.fhir.parts import NOT_JSON
from cds_service.hooks.body import read_body
from cds_service.hooks.replies import json_reply
from cds_service.hooks.service import Service
from cds_service.hooks.slots import Slots
from cds_service.store.answers import answers_of
from cds_service.store.engines import Unavailable
from cds_service.web.app import saving
from cds_service.web.app.controls import control
from cds_service.web.app.launch import Launcher, Ticket
from cds_service.web.app.saving import Message
from cds_service.web.app.screen import SCALE, Screen
from cds_service.web.app.session import OPEN_AGAIN, Session
from cds_service.web.app.sheet import Sheet
from cds_service.web.app.snapshot import day_of, snapshot_of, take_snapshot
from cds_service.web.pages import Problem, error_page

# In each worker. Together they stay within the threads that `serve` keeps spare.
MOST_SIGNING_IN = 16
MOST_AT_WORK = 32
_LARGEST_BODY = 2**16
_OAUTH_ERROR = re.compile(r"[a-z_]{1,40}")


class Form(msgspec.Struct, forbid_unknown_fields=True):
    """What the page holds. Unsaved answers live there, and come with every request."""

    patient: str
    # The kind of operation that they were given for.
    operation: str = ""
    typed: dict[str, Annotated[str, Meta(max_length=100)]] = {}
    shown: Annotated[list[str], Meta(max_length=100)] = []
    # The input whose row is open for a correction.
    editing: str = ""


def blueprint(service: Service) -> Blueprint:
    app = Blueprint("app", __name__, "static", "/assets", "templates", "/app")
    app.add_app_template_filter(sentence)
    if service.interview:
        _add_guards(app, service)
        _add_sign_in(app, service)
        _add_work(app, service, service.interview)
    return app


def _add_guards(app: Blueprint, service: Service) -> None:
    public = urlsplit(service.config.public_url or "")
    origin = f"{public.scheme}://{public.netloc}".lower()
    # Before the sign-in it is not known which EHR frames the page.
    lists = [client.app.frame_origins for client in service.config.clients if client.app]
    frame_origins = sorted({o for origins in lists for o in origins}) if all(lists) else []

    @app.before_request
    def guard() -> None:
        g.frame_origins = frame_origins
        if request.method == "POST":
            site = request.environ.get("HTTP_SEC_FETCH_SITE")
            sender = request.environ.get("HTTP_ORIGIN", origin).lower()
            if site != "same-origin" if site else sender != origin:
                raise Problem(403, "That came from another site", "Nothing was done.")

    @app.errorhandler(Unavailable)
    def without_store(error: Unavailable) -> Response:
        service.keeper.count_loss("app", error)
        advice = "This service's store is not available. Try again in a moment."
        return error_page(Problem(503, "Answers cannot be read or saved just now", advice))


@contextmanager
def _within(slots: Slots) -> Iterator[None]:
    with slots as free:
        if not free:
            raise Problem(503, "The app is busy", "Try again in a moment.")
        yield


def _add_sign_in(app: Blueprint, service: Service) -> None:
    launcher, signing_in = Launcher(service), Slots(MOST_SIGNING_IN)

    @app.get("/launch")
    def launch() -> str:
        iss, client, handle = (request.args.get(name, "") for name in ("iss", "client", "launch"))
        if not (iss and handle):
            raise Problem(400, "The app opens from the EHR", "Use the link on a patient's card.")
        with _within(signing_in):
            ticket, url = launcher.begin(iss, client, handle)
        start = {"ticket": ticket._asdict(), "state": ticket.derive("state"), "url": url}
        return render_template("app/shell.html", start=msgspec.json.encode(start).decode())

    @app.get("/callback")
    def callback() -> str:
        if not (request.args.get("code") and request.args.get("state")):
            error = request.args.get("error", "")
            cause = f"Its answer was {error}. " if _OAUTH_ERROR.fullmatch(error) else ""
            raise Problem(403, "The EHR did not allow the app to open", cause + OPEN_AGAIN)
        return page()

    @app.get("/")
    def page() -> str:
        return render_template("app/shell.html")

    @app.post("/api/session")
    def begin() -> Response:
        # In a header, so that a stranger cannot hold a thread by sending a body slowly.
        given = dict(parse_qsl(request.headers.get("X-Launch", "")))
        ticket = Ticket(*(given.get(name, "") for name in Ticket._fields))
        with _within(signing_in):
            session = launcher.finish(ticket, given.get("state", ""), given.get("code", ""))
        g.client, patient = session.access.key.client, session.access.key.patient
        reply = {"secret": session.row.secret, "patient": patient, "label": session.label}
        return json_reply(msgspec.json.encode(reply | {"minutes": session.app.session_minutes}))


def _add_work(app: Blueprint, service: Service, interview: Interview) -> None:
    at_work = Slots(MOST_AT_WORK)

    @app.post("/api/<any(view, reread, save, write, handout, end):action>")
    def act(action: str) -> Response:
        secret = request.environ.get("HTTP_AUTHORIZATION", "").removeprefix("Bearer ")
        session = Session.resume(service, secret)
        g.client = session.access.key.client
        with _within(at_work):
            form = _form(session)
            if action == "end":
                session.row.end()
                return json_reply(b"{}")
            return _reply(action, session, interview, form)


def _form(session: Session) -> Form:
    try:
        form = msgspec.json.decode(read_body(request.environ, _LARGEST_BODY), type=Form)
    except NOT_JSON:
        abort(400, "The request is not one that this page makes.")
    if not form.typed.keys() | {*form.shown} <= FEATURES.keys():
        abort(400, "The request names an unknown input.")
    if form.patient != session.access.key.patient:
        raise Problem(403, "This session is for another patient", OPEN_AGAIN)
    form.shown = list(dict.fromkeys(form.shown))
    return form


def _reply(action: str, session: Session, interview: Interview, form: Form) -> Response:
    saved = answers_of(session.service.keeper.database, session.access.key)
    snapshot = (action != "reread" and snapshot_of(session)) or take_snapshot(session, saved)
    said = [Message("good", "The chart was read again.")] if action == "reread" else []
    typed = form.typed
    if form.operation != snapshot.operation:
        typed = {name: text for name, text in typed.items() if not FEATURES[name].per_operation}
        if typed != form.typed:
            text = "The operation has changed, so your unsaved answers about it were dropped."
            said.append(Message("warn", text))
    sheet = Sheet(session, snapshot, interview.questions, saved, typed)
    if action in ("save", "write"):
        said += saving.save(sheet, is_writing=action == "write")
    screen = Screen(sheet, interview, form.shown)
    if action == "write":
        said.append(saving.write_back(screen))
    values: dict[str, object] = {"scale": SCALE, "control": control, "editing": form.editing}
    if action == "handout":
        today = day_of(screen.calendar, screen.moment.at)
        values = {"sections": interview.handout.of(screen.verdict), "today": today}
    template = "app/handout.html" if action == "handout" else "app/screen.html"
    reply = {
        "html": render_template(template, screen=screen, **values),
        "typed": sheet.typed,
        "operation": snapshot.operation,
        "shown": screen.asked,
        "messages": said,
    }
    return json_reply(msgspec.json.encode(reply))
