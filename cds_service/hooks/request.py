"""A hook call: https://cds-hooks.hl7.org/2.0/#calling-a-cds-service"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Annotated, Generic, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct

from cds_service.fhir.decode import NotFhir, Page, decode, page_of
from cds_service.fhir.parts import NOT_JSON, Json, allowing_cut_text
from cds_service.fhir.resources import AnyResource, MedicationRequest, Resource, ServiceRequest
from cds_service.sources.ehr import FHIR_ID

Body = TypeVar("Body")

# Text from the caller that we store. PostgreSQL takes no NUL, and indexes no long value.
Name = Annotated[str, Meta(max_length=512, pattern=r"^[^\x00]*\Z")]

_LAY_USER = re.compile(r"(^|/)(Patient|RelatedPerson)/")
_TOKEN = re.compile(r"[!-~]{1,16384}")


class BadRequest(Exception):
    """The message names the field, and never repeats its value."""


class _Context(Struct, Generic[Body], rename="camel"):
    patient_id: str
    # The specification requires it, but Medplum leaves it out.
    user_id: Name | None = None
    draft_orders: Body | msgspec.UnsetType = msgspec.UNSET


class _Authorization(Struct):
    access_token: str


class _Call(Struct, Generic[Body], rename="camel"):
    hook: str
    hook_instance: Name
    context: _Context[Body]
    fhir_server: Name | None = None
    fhir_authorization: _Authorization | None = None
    prefetch: dict[str, Body] | None = None


_clean = msgspec.json.Decoder(_Call[AnyResource | None], strict=False).decode
_any = msgspec.json.Decoder(_Call[Raw]).decode


@dataclass(frozen=True)
class Call:
    hook: str
    hook_instance: str
    patient_id: str
    user_id: str
    fhir_server: str | None
    token: str | None = field(repr=False)
    prefetch: dict[str, Page | None]
    draft_orders: Page

    @property
    def by_clinician(self) -> bool:
        return not _LAY_USER.search(self.user_id)


def parse(body: bytes, hook: str) -> Call:
    with naming_faults():
        call = allowing_cut_text(_decode, body)
    context = call.context
    token = call.fhir_authorization.access_token if call.fhir_authorization else None
    if call.hook != hook:
        raise BadRequest(f"hook must be {hook} for this service")
    if not FHIR_ID.fullmatch(context.patient_id):
        raise BadRequest("context.patientId must be a bare FHIR id")
    if token is not None and not _TOKEN.fullmatch(token):
        raise BadRequest("fhirAuthorization.access_token is not a bearer token")
    if token and not call.fhir_server:
        raise BadRequest("fhirServer must be given with fhirAuthorization")
    prefetch = {}
    for key, value in (call.prefetch or {}).items():
        try:
            prefetch[key] = _page(value)
        except NotFhir:
            # An unusable value counts as a key that was not sent.
            continue
    drafts = _drafts(context.draft_orders, context.patient_id) if hook == "order-sign" else Page()
    return Call(
        hook,
        call.hook_instance,
        context.patient_id,
        context.user_id or "",
        call.fhir_server,
        token,
        prefetch,
        drafts,
    )


def _decode(body: Json) -> _Call[AnyResource | None] | _Call[Raw]:
    """In one pass if every resource is clean; else each is left for the lenient reader."""
    with suppress(msgspec.ValidationError):
        return _clean(body)
    return _any(body)


@contextmanager
def naming_faults() -> Iterator[None]:
    try:
        yield
    except msgspec.ValidationError as error:
        raise BadRequest(str(error)) from None
    except RecursionError:
        raise BadRequest("the body is nested too deeply") from None
    except NOT_JSON:
        raise BadRequest("the body is not valid JSON in UTF-8") from None


def _page(value: Resource | Raw | None) -> Page | None:
    if isinstance(value, Raw):
        return None if value == Raw(b"null") else decode(value)
    return None if value is None else page_of(value)


def _drafts(value: Resource | Raw | msgspec.UnsetType | None, patient_id: str) -> Page:
    page = None
    if value is not msgspec.UNSET:
        with suppress(NotFhir):
            page = _page(value)
    if page is None or not page.is_bundle:
        raise BadRequest("context.draftOrders must be a Bundle")
    orders = [*page.of(MedicationRequest), *page.of(ServiceRequest)]
    if any(order.owner not in (patient_id, "") for order in orders):
        raise BadRequest("context.draftOrders holds an order that is not for context.patientId")
    return page
