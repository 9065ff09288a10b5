"""The mock EHR's read-only FHIR API, from which the service fetches what prefetch lacks."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from flask import Blueprint, Response, jsonify, request

from cds_service.web.demo.records import Json, Records, Unavailable


class Grants:
    """Access tokens. Each opens one patient's chart while one hook call lasts."""

    def __init__(self) -> None:
        self._patients: dict[str, str] = {}

    @contextmanager
    def lend(self, patient: str) -> Iterator[Json]:
        """Yields a hook request's `fhirAuthorization`."""
        token = secrets.token_urlsafe()
        self._patients[token] = patient
        try:
            yield {
                "access_token": token,
                "token_type": "Bearer",
                "expires_in": 60,
                "scope": "patient/*.read",
                "subject": "delirium-cds",
                "patient": patient,
            }
        finally:
            del self._patients[token]

    def check(self, authorization: str, patient: str) -> None:
        granted = self._patients.get(authorization.removeprefix("Bearer "))
        if granted is None:
            raise Unavailable("A valid access token is required.", 401)
        if granted != patient:
            raise Unavailable("The access token is for another patient.", 403)


def blueprint(records: Records, grants: Grants) -> Blueprint:
    api = Blueprint("fhir", __name__, url_prefix="/fhir")

    @api.get("/Patient/<patient>")
    def read(patient: str) -> Response:
        grants.check(request.headers.get("Authorization", ""), patient)
        return _fhir(records.get(f"Patient/{patient}"))

    @api.get("/<kind>")
    def search(kind: str) -> Response:
        # The last `patient` is the one that the search honours.
        patient = ["", *request.args.getlist("patient")][-1].removeprefix("Patient/")
        grants.check(request.headers.get("Authorization", ""), patient)
        return _fhir(records.get(request.full_path.removeprefix("/fhir/")))

    @api.errorhandler(Unavailable)
    def refuse(error: Unavailable) -> tuple[Response, int]:
        return _fhir(error.outcome), error.status

    return api


def _fhir(resource: Json) -> Response:
    response = jsonify(resource)
    response.mimetype = "application/fhir+json"
    return response
