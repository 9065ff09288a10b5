"""The app's addresses. The page's script calls those under /app/api."""

from typing import Annotated

import msgspec
from flask import Blueprint, Response, abort, g, render_template, request
from msgspec import Meta

from cds_service.advice.interview import Interview
from cds_service.advice.text import listed, sentence
from cds_service.features.registry import FEATURES
from cds_service.fhir.parts import NOT_JSON
from cds_service.hooks.body import read_body
from cds_service.hooks.replies import json_reply
from cds_service.hooks.service import Service
from cds_service.hooks.slots import Slots
from cds_service.store.answers import answers_of
from cds_service.web.app import saving
from cds_service.web.app.controls import control
from cds_service.web.app.launch import Launcher
from cds_service.web.app.saving import Message
from cds_service.web.app.screen import SCALE, Screen
from cds_service.web.app.session import OPEN_AGAIN, Session
from cds_service.web.app.sheet import Sheet
from cds_service.web.app.snapshot import day_of, snapshot_of, take_snapshot
from cds_service.web.gate import add_guards, add_sign_in, secret_sent, within
from cds_service.web.pages import Problem

# In each worker. Together they stay within the threads that `serve` keeps spare.
MOST_SIGNING_IN = 16
MOST_AT_WORK = 32
_LARGEST_BODY = 2**16


class Form(msgspec.Struct, forbid_unknown_fields=True):
    """What the page holds. Unsaved answers live there, and come with every request."""

    patient: str
    # That of the chart which the page showed when they were given.
    basis: dict[str, str] = {}
    typed: dict[str, Annotated[str, Meta(max_length=100)]] = {}
    shown: Annotated[list[str], Meta(max_length=100)] = []
    # The input whose row is open for a correction.
    editing: str = ""


def blueprint(service: Service) -> Blueprint:
    app = Blueprint("app", __name__, "static", "/assets", "templates", "/app")
    app.add_app_template_filter(sentence)
    if service.interview:
        # Before the sign-in it is not known which EHR frames the page.
        lists = [client.app.frame_origins for client in service.config.clients if client.app]
        frame_origins = sorted({o for origins in lists for o in origins}) if all(lists) else []
        add_guards(app, service, frame_origins, "Answers cannot be read or saved just now")
        add_sign_in(app, Launcher(service), MOST_SIGNING_IN, standalone=False)
        _add_work(app, service, service.interview)
    return app


def _add_work(app: Blueprint, service: Service, interview: Interview) -> None:
    at_work = Slots(MOST_AT_WORK)

    @app.post("/api/<any(view, reread, save, write, handout, end):action>")
    def act(action: str) -> Response:
        session = Session.resume(service, secret_sent())
        g.client = session.access.key.client
        with within(at_work):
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
    typed, basis = form.typed, snapshot.basis
    if stale := [name for name in typed if form.basis.get(name, basis[name]) != basis[name]]:
        typed = {name: text for name, text in typed.items() if name not in stale}
        said.append(_dropped(stale, interview))
    sheet = Sheet(session, snapshot, interview.questions, saved, typed)
    if action in ("save", "write"):
        said += saving.save(sheet, is_writing=action == "write")
    screen = Screen(sheet, interview, form.shown)
    if action == "write":
        screen, message = saving.write_back(screen)
        said.append(message)
    if action == "handout" and sheet.errors:
        said.append(Message("bad", "Mend the marked value first: the handout would leave it out."))
    is_handout = action == "handout" and not sheet.errors
    values: dict[str, object] = {"scale": SCALE, "control": control, "editing": form.editing}
    if is_handout:
        today = day_of(screen.calendar, screen.moment.at)
        values = {"sections": interview.handout.of(screen.verdict), "today": today}
    template = "app/handout.html" if is_handout else "app/screen.html"
    reply = {
        "html": render_template(template, screen=screen, **values),
        "isHandout": is_handout,
        "typed": sheet.typed,
        "basis": screen.sheet.snapshot.basis,
        "shown": screen.asked,
        "messages": said,
    }
    return json_reply(msgspec.json.encode(reply))


def _dropped(names: list[str], interview: Interview) -> Message:
    what = "operation" if all(FEATURES[name].per_operation for name in names) else "chart"
    labels = listed(interview.questions[name].label for name in names)
    return Message("warn", f"The {what} has changed, so unsaved answers were dropped: {labels}.")
