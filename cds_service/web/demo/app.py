"""The mock EHR's page, and the calls that the page makes."""

import mimetypes
from collections.abc import Callable
from typing import Annotated, Literal, TypeVar
from urllib.parse import urljoin

import msgspec
from flask import Flask, Response, abort, request
from markdown_it import MarkdownIt
from werkzeug.exceptions import HTTPException

from cds_service.fhir.parts import NOT_JSON
from cds_service.web.demo import fhir_api, oauth
from cds_service.web.demo.catalogue import CATALOGUE, Item, Kind, draft
from cds_service.web.demo.cds_client import Exchange
from cds_service.web.demo.chart import chart
from cds_service.web.demo.ehr import ORDER_TYPES, Ehr
from cds_service.web.demo.fixtures import tour
from cds_service.web.demo.records import Json, Unavailable, text
from cds_service.web.demo.rows import banner
from cds_service.web.demo.server_records import PATIENT_ID

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
# The page inserts this renderer's output as HTML, so HTML in a card must stay text.
_MARKDOWN = MarkdownIt("js-default", {"html": False}).disable("image")

_Body = TypeVar("_Body")


class _Search(msgspec.Struct):
    query: Annotated[str, msgspec.Meta(max_length=100)] = ""


class _Open(msgspec.Struct):
    patient: Annotated[str, msgspec.Meta(pattern=PATIENT_ID)]


class _Draft(_Open):
    kind: Kind
    name: Annotated[str, msgspec.Meta(pattern=r"\S", max_length=200)]


class _Sign(_Open):
    orders: list[Json]


class _Launch(_Open, rename="camel"):
    url: str
    app_context: str | None = None


class _Accept(msgspec.Struct):
    hook: Literal["patient-view", "order-sign"]
    card: str
    suggestions: Annotated[list[str], msgspec.Meta(min_length=1)]


class _Override(msgspec.Struct):
    hook: Literal["patient-view", "order-sign"]
    card: str
    reason: dict[str, str]


def create_app(ehr: Ehr, on_reset: Callable[[], None] = lambda: None) -> Flask:
    # The Windows registry may call .js plain text, which browsers will not run as a module.
    mimetypes.add_type("text/javascript", ".js")
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 1_000_000
    app.json.sort_keys = False  # type: ignore[attr-defined]  # the raw view keeps the wire's order
    stops = tour() if ehr.auth else {}
    policy = _POLICY
    if ehr.auth:
        # A launch passes through the app and the authorisation server.
        policy += f"; frame-src {urljoin(ehr.auth.app.redirect_uri, '/')} {ehr.auth.issuer}/"
        app.register_blueprint(fhir_api.blueprint(ehr.records, ehr.auth.grants, ehr.filed))
        app.register_blueprint(oauth.blueprint(ehr.auth))

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/setup")
    def setup() -> Json:
        return {
            "server": None if ehr.auth else ehr.fhir_base,
            "catalogue": {key: item._asdict() for key, item in CATALOGUE.items()},
            "tour": msgspec.to_builtins(stops),
        }

    @app.post("/api/patients")
    def patients() -> Json:
        found = ehr.records.patients(_body(_Search).query.strip())
        return {"patients": [banner(patient) for patient in found]}

    @app.post("/api/chart")
    def open_chart() -> Json:
        patient = _body(_Open).patient
        return chart(ehr.records, patient, ehr.filed)

    @app.post("/api/patient-view")
    def patient_view() -> Json:
        return _shown(ehr.fire(_body(_Open).patient))

    @app.post("/api/draft")
    def new_draft() -> Json:
        body = _body(_Draft)
        listed = (item for item in CATALOGUE.values() if item[:2] == (body.kind, body.name))
        return draft(next(listed, Item(body.kind, body.name.strip())), body.patient)

    @app.post("/api/order-sign")
    def order_sign() -> Json:
        body = _orders()
        if len(body.orders) != 1:
            abort(400, "Send one draft order.")
        return _shown(ehr.fire(body.patient, body.orders[0]))

    @app.post("/api/sign")
    def sign() -> Json:
        body = _orders()
        ehr.sign(body.patient, body.orders)
        return {}

    @app.post("/api/accepted")
    def accepted() -> Json:
        body = _body(_Accept)
        chosen = {"acceptedSuggestions": [{"id": uuid} for uuid in body.suggestions]}
        ehr.client.send_feedback(body.hook, {"card": body.card, "outcome": "accepted"} | chosen)
        return {}

    @app.post("/api/overridden")
    def overridden() -> Json:
        body = _body(_Override)
        reason = {"overrideReason": {"reason": body.reason}}
        ehr.client.send_feedback(body.hook, {"card": body.card, "outcome": "overridden"} | reason)
        return {}

    @app.post("/api/launch")
    def launch() -> Json:
        body = _body(_Launch)
        return {"url": ehr.launch(body.patient, body.url, body.app_context)}

    @app.post("/api/reset")
    def reset() -> Json:
        _body(dict)
        ehr.filed.clear()
        on_reset()
        return {}

    @app.errorhandler(Unavailable)
    def unavailable(error: Unavailable) -> tuple[Json, int]:
        return {"error": str(error)}, error.status

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> tuple[Json, int]:
        return {"error": error.description}, error.code or 500

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS | {"Content-Security-Policy": policy})
        return response

    return app


def _body(shape: type[_Body]) -> _Body:
    # Another site's page can post a form here, but not JSON: that needs CORS, which we never grant.
    if request.mimetype != "application/json":
        abort(415, "Send application/json.")
    try:
        return msgspec.json.decode(request.get_data(), type=shape)
    except NOT_JSON as error:
        abort(400, str(error))


def _orders() -> _Sign:
    body = _body(_Sign)
    if any(order.get("resourceType") not in ORDER_TYPES for order in body.orders):
        abort(400, f"An order must be a {' or a '.join(ORDER_TYPES)}.")
    return body


def _shown(exchange: Exchange) -> Json:
    """Either `cards` or `error`, so that a failure cannot pass for an empty list."""
    shown = {"exchange": vars(exchange)}
    if failure := exchange.failure("cards"):
        return {**shown, "error": failure}
    cards = exchange.response["cards"]
    return {**shown, "cards": [c | {"html": _MARKDOWN.render(text(c, "detail"))} for c in cards]}
