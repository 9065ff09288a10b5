"""The mock EHR's FHIR API: the service reads what prefetch lacks, and the app also writes."""

import uuid
from datetime import UTC, datetime
from urllib.parse import urlencode

import msgspec
from flask import Blueprint, Response, jsonify, request

from cds_service.fhir.parts import NOT_JSON
from cds_service.web.demo.filed import Filed
from cds_service.web.demo.grants import Grant, Grants
from cds_service.web.demo.records import (
    PRACTITIONER,
    USER,
    Json,
    Records,
    Unavailable,
    resources,
    text,
)
from cds_service.web.demo.search import matching, patient_in

_WRITABLE = "any(Observation, RiskAssessment)"


def blueprint(records: Records, grants: Grants, filed: Filed) -> Blueprint:
    api = Blueprint("fhir", __name__, url_prefix="/fhir")

    def granted() -> Grant:
        return grants.of(request.headers.get("Authorization", ""))

    def find(kind: str, query: str, action: str) -> Json:
        grant = granted()
        grant.check(kind, action, patient_in(query) or grant.patient)
        return filed.added_to(records, f"{kind}?{query}&patient={grant.patient}")

    def file(patient: str, resource: Json, old: Json | None) -> Response:
        version = str(int(old["meta"]["versionId"]) + 1 if old else 1)
        meta = {"versionId": version, "lastUpdated": datetime.now(UTC).isoformat()}
        resource |= {"id": old["id"] if old else str(uuid.uuid4()), "meta": meta}
        filed.put(patient, resource)
        return _located(resource, 200 if old else 201)

    @api.get(f"/{USER}")
    def user() -> Response:
        if "fhirUser" not in granted().scopes:
            raise Unavailable("The access token's scopes do not allow this.", 403)
        return _fhir(PRACTITIONER)

    @api.get("/<kind>/<key>")
    def read(kind: str, key: str) -> Response:
        if kind == "Patient":
            granted().check(kind, "r", key)
            return _fhir(records.get(f"Patient/{key}"))
        for found in resources(find(kind, urlencode({"_id": key}), "r"), kind):
            return _fhir(found)
        raise Unavailable(f"This chart has no such {kind}.", 404)

    @api.get("/<kind>")
    def search(kind: str) -> Response:
        return _fhir(find(kind, request.query_string.decode("latin-1"), "s"))

    @api.post(f"/<{_WRITABLE}:kind>")
    def create(kind: str) -> Response:
        grant = granted()
        resource = _sent(grant, kind, "c")
        with filed.lock:
            condition = request.headers.get("If-None-Exist")
            same = matching(filed.of(grant.patient, kind), condition) if condition else []
            if len(same) > 1:
                raise Unavailable("More than one resource matches If-None-Exist.", 412)
            return _located(same[0], 200) if same else file(grant.patient, resource, None)

    @api.put(f"/<{_WRITABLE}:kind>/<key>")
    def update(kind: str, key: str) -> Response:
        grant = granted()
        resource = _sent(grant, kind, "u")
        if resource.get("id") != key:
            raise Unavailable("The resource's id must be the one in the URL.", 400)
        with filed.lock:
            old = next((r for r in filed.of(grant.patient, kind) if r["id"] == key), None)
            if old is None:
                raise Unavailable("Only what an app has written to this chart can be updated.", 405)
            if request.if_match and not request.if_match.contains_weak(old["meta"]["versionId"]):
                raise Unavailable("The resource has changed since that version.", 412)
            return file(grant.patient, resource, old)

    @api.errorhandler(Unavailable)
    def refuse(error: Unavailable) -> tuple[Response, int]:
        return _fhir(error.outcome), error.status

    return api


def _sent(grant: Grant, kind: str, action: str) -> Json:
    if request.mimetype not in ("application/fhir+json", "application/json"):
        raise Unavailable("Send application/fhir+json.", 415)
    try:
        resource = msgspec.json.decode(request.get_data(), type=Json)
    except NOT_JSON as error:
        raise Unavailable("The body is not a JSON object.", 400) from error
    if resource.get("resourceType") != kind or not text(resource, "status"):
        raise Unavailable(f"The body's resourceType must be {kind}, and it needs a status.", 400)
    grant.check(kind, action, text(resource, "subject", "reference").removeprefix("Patient/"))
    return resource


def _located(resource: Json, status: int) -> Response:
    response, version = _fhir(resource), resource["meta"]["versionId"]
    response.status_code = status
    path = f"{resource['resourceType']}/{resource['id']}/_history/{version}"
    response.location = f"{request.url_root}fhir/{path}"
    response.set_etag(version, weak=True)
    return response


def _fhir(resource: Json) -> Response:
    response = jsonify(resource)
    response.mimetype = "application/fhir+json"
    return response
