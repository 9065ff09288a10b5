"""The worklist's addresses. Nothing of a patient is sent before its audit is on the disk."""

from datetime import date
from typing import Annotated, Any

import msgspec
from flask import Blueprint, Response, abort, g, get_template_attribute, render_template, request
from msgspec import Meta

from cds_service.fhir.dates import next_morning
from cds_service.fhir.parts import NOT_JSON
from cds_service.hooks import logs
from cds_service.hooks.body import read_body
from cds_service.hooks.replies import json_reply
from cds_service.hooks.service import Service
from cds_service.hooks.slots import Slots
from cds_service.store.lists import Selection
from cds_service.store.rounds import add_view, tick
from cds_service.web.gate import add_guards, add_sign_in, secret_sent, within
from cds_service.web.pages import Problem
from cds_service.web.worklist.access import Door, Session, resume
from cds_service.web.worklist.board import Board
from cds_service.web.worklist.export import csv_of
from cds_service.web.worklist.words import Words

# In each worker. With the app's, they stay within the threads that `serve` keeps spare.
MOST_SIGNING_IN = 6
MOST_AT_WORK = 6
MOST_ROWS = {"view": 100, "print": 2000, "csv": 20_000}
_LARGEST_BODY = 2**12


class Form(msgspec.Struct, forbid_unknown_fields=True):
    hospital: str | None = None
    ward: str | None = None
    overdue: bool = False
    # An earlier list's. By default the newest list is shown.
    day: date | None = None
    page: Annotated[int, Meta(ge=0, le=10**6)] = 0
    # For a tick.
    patient: str = ""


def blueprint(service: Service) -> Blueprint:
    pages = Blueprint("worklist", __name__, "static", "/assets", "templates", Door.home)
    settings = [client.worklist for client in service.config.clients if client.worklist]
    frame_origins = sorted({origin for one in settings for origin in one.frame_origins})
    add_guards(pages, service, frame_origins or ["'none'"], "The worklist cannot be used just now")
    add_sign_in(pages, Door(service), MOST_SIGNING_IN, standalone=True)
    at_work = Slots(MOST_AT_WORK)

    @pages.post("/api/<any(view, print, csv, seen, unseen, end):action>")
    def act(action: str) -> Response:
        session = resume(service, secret_sent())
        g.client = session.user.client
        with within(at_work):
            form, reply = _form(), {}
            if action == "end":
                session.row.end()
            elif action in MOST_ROWS:
                reply = _show(action, service, session, form)
            else:
                reply = _tick(service, session, form.patient, action == "seen")
            return json_reply(msgspec.json.encode(reply))

    return pages


def _form() -> Form:
    try:
        return msgspec.json.decode(read_body(request.environ, _LARGEST_BODY), type=Form)
    except NOT_JSON:
        abort(400, "The request is not one that this page makes.")


def _show(action: str, service: Service, session: Session, form: Form) -> dict[str, Any]:
    board, most = Board(service, session, form.day), MOST_ROWS[action]
    selection = Selection(form.hospital, form.ward, form.overdue)
    page = board.page(selection, form.page if action == "view" else 0, most, action != "csv")
    if action != "view" and page.total > most:
        raise Problem(400, f"That is over {most:,} patients", "Choose a hospital or a ward first.")
    words = Words(board)
    if action == "csv":
        reply = {"name": f"delirium-worklist-{board.day}.csv", "csv": csv_of(page, words)}
    else:
        reply = {"html": render_template("worklist/list.html", board=board, page=page, words=words)}
    patients, run = [row.entry.patient for row in page.rows], board.run.id if board.run else ""
    add_view(service.keeper.database, session.user, action, run, patients, logs.request_id.get())
    # The page asks again then, so that it outlives neither its session nor its day.
    until = min(session.expires, next_morning(board.now, board.calendar))
    return reply | {"seconds": until - board.now}


def _tick(service: Service, session: Session, patient: str, seen: bool) -> dict[str, Any]:
    board = Board(service, session, None)
    if (entry := board.entry_of(patient)) is None:
        raise Problem(409, "That patient is no longer on the list", "Refresh it.")
    tick(service.keeper.database, session.user, patient, seen)
    cell = get_template_attribute("worklist/parts.html", "seen")
    return {"html": str(cell(entry, board.ticks().get(patient, []), board, Words(board)))}
