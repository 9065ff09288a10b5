"""Calls a CDS service over HTTP, with a new signed token each time."""

import time
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import jwt
import requests
from cryptography.hazmat.primitives.asymmetric import ec
from jwt.algorithms import ECAlgorithm

from cds_service.web.demo.records import Json, Unavailable, dig, items, text

ISSUER = "https://ehr.example.org"
_KEY_ID = "demo"


@dataclass
class Exchange:
    """One call, as it went over the wire. With no answer, `status` is None."""

    url: str
    claims: Json
    request: Json | None
    status: int | None = None
    response: Any = None
    milliseconds: int = 0

    def failure(self, member: str = "") -> str | None:
        """Why the call failed or its answer does not hold the list `member`; else None."""
        if self.status is None:
            return "The service did not answer."
        if self.status != 200:
            said = text(self.response, "issue", 0, "diagnostics")
            return f"The service answered HTTP {self.status}. {said}".strip()
        if member and not isinstance(dig(self.response, member), list):
            return f"The service's answer has no list of {member}."
        return None


class CdsClient:
    def __init__(self, base: str, timeout_seconds: float) -> None:
        self._url = f"{base}/cds-services"
        self._timeout = timeout_seconds
        self._key = ec.generate_private_key(ec.SECP384R1())

    def jwks(self) -> Json:
        key = ECAlgorithm.to_jwk(self._key.public_key(), as_dict=True)
        return {"keys": [{**key, "kid": _KEY_ID, "alg": "ES384", "use": "sig"}]}

    def service_for(self, hook: str) -> Json:
        """The entry of discovery that answers this hook."""
        discovery = self._send(self._url, None)
        if failure := discovery.failure("services"):
            raise Unavailable(f"Discovery failed. {failure}")
        for service in items(discovery.response, "services"):
            if dig(service, "hook") == hook:
                return dict(service)
        raise Unavailable(f"Discovery lists no service for {hook}.")

    def call(self, service: Json, request: Json) -> Exchange:
        return self._send(f"{self._url}/{service['id']}", request)

    def send_feedback(self, hook: str, item: Json) -> None:
        url = f"{self._url}/{self.service_for(hook)['id']}/feedback"
        item = item | {"outcomeTimestamp": datetime.now(UTC).isoformat()}
        if failure := self._send(url, {"feedback": [item]}).failure():
            raise Unavailable(failure)

    def _send(self, url: str, body: Json | None) -> Exchange:
        now = int(time.time())
        claims = {"iss": ISSUER, "aud": url, "iat": now, "exp": now + 60, "jti": str(uuid.uuid4())}
        token = jwt.encode(claims, self._key, "ES384", headers={"kid": _KEY_ID})
        exchange = Exchange(url, claims, body)
        started = time.perf_counter()
        with requests.Session() as session:
            session.trust_env = False  # a proxy cannot reach our loopback
            try:
                answer = session.request(
                    "GET" if body is None else "POST",
                    url,
                    json=body,
                    headers={"Authorization": f"Bearer {token}"},
                    timeout=self._timeout,
                )
            except requests.RequestException:
                return exchange
        exchange.milliseconds = round((time.perf_counter() - started) * 1000)
        exchange.status = answer.status_code
        try:
            exchange.response = answer.json()
        except requests.JSONDecodeError:
            exchange.response = answer.text
        return exchange
