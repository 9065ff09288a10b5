"""What the app and the worklist share: their guards, and the addresses of a sign-in."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgspec
from flask import Blueprint, Response, g, render_template, request

from cds_service.hooks.replies import json_reply
from cds_service.hooks.service import Service
from cds_service.hooks.slots import Slots
from cds_service.store.engines import Unavailable
from cds_service.web.pages import Problem, error_page
from cds_service.web.signin import SignIn, Ticket

_OAUTH_ERROR = re.compile(r"[a-z_]{1,40}")


def add_guards(pages: Blueprint, service: Service, frame_origins: Sequence[str], lost: str) -> None:
    """`lost` says what cannot be done without the store."""
    public = urlsplit(service.config.public_url or "")
    origin = f"{public.scheme}://{public.netloc}".lower()

    @pages.before_request
    def guard() -> None:
        g.frame_origins = frame_origins
        if request.method == "POST":
            site = request.environ.get("HTTP_SEC_FETCH_SITE")
            sender = request.environ.get("HTTP_ORIGIN", origin).lower()
            if site != "same-origin" if site else sender != origin:
                raise Problem(403, "That came from another site", "Nothing was done.")

    @pages.errorhandler(Unavailable)
    def without_store(error: Unavailable) -> Response:
        service.keeper.count_loss(pages.name, error)
        advice = "This service's store is not available. Try again in a moment."
        return error_page(Problem(503, lost, advice))


@contextmanager
def within(slots: Slots) -> Iterator[None]:
    with slots as free:
        if not free:
            raise Problem(503, "The service is busy", "Try again in a moment.")
        yield


def secret_sent() -> str:
    return request.headers.get("Authorization", "").removeprefix("Bearer ")


def add_sign_in(pages: Blueprint, sign_in: SignIn[Any], most: int, standalone: bool) -> None:
    """`most` may sign in at once. The template NAME/shell.html is the page."""
    shell, signing_in = f"{sign_in.name}/shell.html", Slots(most)

    @pages.get("/launch")
    def launch() -> str:
        iss, client, handle = (request.args.get(name, "") for name in ("iss", "client", "launch"))
        if not (standalone or (iss and handle)):
            raise Problem(400, "The app opens from the EHR", "Use the link on a patient's card.")
        with within(signing_in):
            ticket, url = sign_in.begin(iss, client, handle)
        start = {"ticket": ticket._asdict(), "state": ticket.derive("state"), "url": url}
        return render_template(shell, start=msgspec.json.encode(start).decode())

    @pages.get("/callback")
    def callback() -> str:
        if not (request.args.get("code") and request.args.get("state")):
            error = request.args.get("error", "")
            cause = f"Its answer was {error}. " if _OAUTH_ERROR.fullmatch(error) else ""
            title = f"The EHR did not allow the {sign_in.name} to open"
            raise Problem(403, title, cause + sign_in.again)
        return page()

    @pages.get("/", strict_slashes=False)
    def page() -> str:
        return render_template(shell)

    @pages.post("/api/session")
    def begin() -> Response:
        # In a header, so that a stranger cannot hold a thread by sending a body slowly.
        given = dict(parse_qsl(request.headers.get("X-Launch", "")))
        ticket = Ticket(*(given.get(name, "") for name in Ticket._fields))
        with within(signing_in):
            who, settings = sign_in.identify(ticket, given.get("state", ""), given.get("code", ""))
            g.client = who.client.name
            reply = sign_in.admit(who, settings)
        return json_reply(msgspec.json.encode(reply | {"minutes": settings.session_minutes}))
