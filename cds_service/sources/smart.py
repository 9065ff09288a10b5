"""An EHR's authorisation server: https://hl7.org/fhir/smart-app-launch/app-launch.html"""

import base64
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar
from urllib.parse import quote_plus, urlencode

import jwt
import msgspec
from msgspec import Meta, Struct, field

from cds_service.fhir.parts import NOT_JSON
from cds_service.sources.addresses import why_unsafe
from cds_service.sources.transfer import Allowance, Request, Unreadable, exchange

T = TypeVar("T")

_LARGEST_DOCUMENT = 16 * 2**20
_LEEWAY_SECONDS = 60
_OAUTH_URIS = "http://fhir-registry.smarthealthit.org/StructureDefinition/oauth-uris"
_SCOPE = re.compile(r"(?:patient|user|system)/(\w+|\*)\.(read|write|\*|c?r?u?d?s?)(\?.*)?")
_FORM = {"Content-Type": "application/x-www-form-urlencoded"}
_V1_ACTIONS = {"read": "rs", "write": "cud", "*": "cruds"}


class Endpoints(Struct, frozen=True):
    authorization_endpoint: str
    token_endpoint: str
    issuer: str | None = None
    jwks_uri: str | None = None
    capabilities: tuple[str, ...] = ()
    token_endpoint_auth_methods_supported: tuple[str, ...] = ()


class Tokens(Struct, frozen=True):
    access_token: Annotated[str, Meta(pattern=r"^[!-~]{1,16384}\Z")]
    # Left out, it is what was asked for.
    scope: str | None = None
    patient: str | None = None
    id_token: str | None = None
    expires_in: float | str | None = None
    app_context: Any = field(default=None, name="appContext")

    def __repr__(self) -> str:
        return "Tokens()"


class BackendEndpoints(Struct, frozen=True):
    """A server for backend services alone has no authorization_endpoint."""

    token_endpoint: str
    capabilities: tuple[str, ...] = ()


class _Extension(Struct, rename="camel"):
    url: str = ""
    value_uri: str = ""
    extension: "tuple[_Extension, ...]" = ()


class _Rest(Struct):
    security: _Extension = field(default_factory=_Extension)


class _Capabilities(Struct):
    rest: tuple[_Rest, ...] = ()


class _OpenId(Struct):
    issuer: str
    jwks_uri: str


class _Keys(Struct):
    keys: list[dict[str, Any]]


@dataclass(frozen=True)
class AuthServer:
    """That of one listed FHIR server. Every failure is an Unreadable."""

    base: str
    plain_http_hosts: Collection[str]
    # On the monotonic clock.
    deadline: float

    def discover(self) -> Endpoints:
        try:
            found = self._json(f"{self.base}/.well-known/smart-configuration", Endpoints)
        except Unreadable as error:
            if error.outcome in ("timeout", "connection"):
                raise
            found = self._from_capabilities()
        self._check(found.authorization_endpoint)
        self._check(found.token_endpoint)
        return found

    def discover_backend(self) -> BackendEndpoints:
        try:
            return self._json(f"{self.base}/.well-known/smart-configuration", BackendEndpoints)
        except Unreadable as error:
            if error.retry_after is not None or error.outcome in ("timeout", "connection"):
                raise
        return BackendEndpoints(self._oauth_uris("token")[0])

    def grant(self, token_url: str, form: dict[str, str]) -> Tokens:
        return self._json(token_url, Tokens, Request("POST", _FORM, urlencode(form).encode()))

    def redeem(
        self, endpoints: Endpoints, form: dict[str, str], client_id: str, secret: str | None
    ) -> Tokens:
        headers = dict(_FORM)
        methods = endpoints.token_endpoint_auth_methods_supported
        if secret is None:
            form = form | {"client_id": client_id}
        elif "client_secret_post" in methods and "client_secret_basic" not in methods:
            form = form | {"client_id": client_id, "client_secret": secret}
        else:
            pair = f"{quote_plus(client_id)}:{quote_plus(secret)}".encode()
            headers["Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
        request = Request("POST", headers, urlencode(form).encode())
        return self._json(endpoints.token_endpoint, Tokens, request)

    def verify(
        self, endpoints: Endpoints, id_token: str, client_id: str, algorithms: Collection[str]
    ) -> dict[str, Any]:
        """The id_token's claims. Its keys are read anew, which a launch can afford."""
        try:
            header = jwt.get_unverified_header(id_token)
            if (algorithm := header.get("alg", "")) not in algorithms:
                raise Unreadable("the id_token's algorithm is not allowed")
            openid = self._openid(endpoints, id_token)
            for key in self._json(openid.jwks_uri, _Keys).keys:
                if header.get("kid") in (None, key.get("kid")):
                    with suppress(jwt.InvalidSignatureError, jwt.InvalidKeyError, jwt.PyJWKError):
                        return jwt.decode(
                            id_token,
                            jwt.PyJWK(key, algorithm),
                            [algorithm],
                            {"require": ["exp"], "verify_sub": False},
                            audience=client_id,
                            issuer=openid.issuer,
                            leeway=_LEEWAY_SECONDS,
                        )
        except (jwt.PyJWTError, ValueError, TypeError) as error:
            raise Unreadable(f"the id_token is not valid: {type(error).__name__}") from None
        raise Unreadable("the id_token is not signed with one of the server's keys")

    def _openid(self, endpoints: Endpoints, id_token: str) -> _OpenId:
        if endpoints.issuer and endpoints.jwks_uri:
            return _OpenId(endpoints.issuer, endpoints.jwks_uri)
        # SMART 1 names no issuer. The token came straight from the server's own token endpoint.
        issuer = endpoints.issuer or jwt.decode(id_token, options={"verify_signature": False}).get(
            "iss"
        )
        return self._json(f"{str(issuer).rstrip('/')}/.well-known/openid-configuration", _OpenId)

    def _from_capabilities(self) -> Endpoints:
        authorize, token = self._oauth_uris("authorize", "token")
        return Endpoints(authorize, token)

    def _oauth_uris(self, *names: str) -> list[str]:
        request = Request(headers={"Accept": "application/fhir+json"})
        uris = {
            inner.url: inner.value_uri
            for rest in self._json(f"{self.base}/metadata", _Capabilities, request).rest
            for outer in rest.security.extension
            if outer.url == _OAUTH_URIS
            for inner in outer.extension
        }
        if not uris.keys() >= set(names):
            raise Unreadable("the server names no SMART authorisation server")
        return [uris[name] for name in names]

    def _check(self, url: str) -> None:
        # Plain HTTP is only for a server that the site itself lists so.
        downgrade = url.lower().startswith("http:") and not self.base.lower().startswith("http:")
        if downgrade or why_unsafe(url, self.plain_http_hosts):
            raise Unreadable("the server names an authorisation address that is not https")

    def _json(self, url: str, kind: type[T], request: Request | None = None) -> T:
        self._check(url)
        request = request or Request()
        request = request._replace(headers={"Accept": "application/json", **request.headers})
        reply = exchange(url, self.deadline, request, Allowance(_LARGEST_DOCUMENT), reuse=False)
        try:
            return msgspec.json.decode(reply.body, type=kind)
        except NOT_JSON:
            raise Unreadable("the server's reply is not what SMART defines") from None


def scopes_for(read: Iterable[str], write: Iterable[str], version: str) -> str:
    reading, writing = ("rs", "cu") if version == "v2" else ("read", "write")
    scopes = [f"patient/{kind}.{reading}" for kind in read]
    scopes += [f"patient/{kind}.{writing}" for kind in write]
    return " ".join(["launch", "openid", "fhirUser", *scopes])


def allows(scope: str, kind: str, action: str, filtered: bool = True) -> bool:
    """The action is one of SMART 2's letters. A scope with a filter covers only some records."""
    return any(
        match[1] in (kind, "*")
        and action in _V1_ACTIONS.get(match[2], match[2])
        and (filtered or not match[3])
        for match in filter(None, map(_SCOPE.fullmatch, scope.split()))
    )
