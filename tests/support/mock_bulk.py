"""A server with SMART Backend Services and $export, whose every step can be made to fail."""

import json
import re
import time
from urllib.parse import parse_qsl

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from cds_service.sources.remote import Remote
from tests.support import charts
from tests.support.batches import by_type
from tests.support.mock_fhir import MockFhir, Reply


def pem(key):
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(*form, serialization.NoEncryption())


class MockBulk(MockFhir):
    def __init__(self, resources, folder):
        super().__init__()
        methods = dict.fromkeys(("do_POST", "do_DELETE"), self.RequestHandlerClass.do_GET)
        self.RequestHandlerClass = type("Handler", (self.RequestHandlerClass,), methods)
        self.key, self.key_file = ec.generate_private_key(ec.SECP384R1()), folder / "key.pem"
        self.key_file.write_bytes(pem(self.key))
        self.files, self.deleted = by_type(resources), False
        # The forms that were granted a token, and the tokens that are still good.
        self.forms, self.tokens, self.grant = [], set(), {"expires_in": 300}
        self.manifest = {
            "transactionTime": charts.ago(),
            "requiresAccessToken": True,
            "output": [self.item(name) for name in self.files],
            "error": [],
        }
        self.status = lambda _: self.manifest
        self.replies |= {
            ".well-known/smart-configuration": {"token_endpoint": f"{self.base}/token"},
            "token": self._token,
            "$export": self.guarded(Reply(202, {"Content-Location": f"{self.base}/status"})),
            "status": self.guarded(self._status),
        }

    def remote(self, **settings):
        access = {"client_id": "ours", "key_file": str(self.key_file), "key_id": "k1"}
        return Remote(self.base, **{"read": "export"} | access | settings)

    def item(self, name):
        self.replies[f"files/{name}"] = self.guarded(lambda _: self.files[name])
        return {"type": name, "url": f"{self.base}/files/{name}"}

    def listed(self, name):
        return next(item for item in self.manifest["output"] if item["type"] == name)

    def asked(self, path):
        return [r for r in self.requests if r.path.partition("?")[0] == f"/fhir/{path}"]

    def guarded(self, reply):
        def answer(handler):
            token = handler.headers.get("Authorization", "").removeprefix("Bearer ")
            return reply if token in self.tokens else 401

        return answer

    def _status(self, handler):
        self.deleted |= handler.command == "DELETE"
        return 202 if handler.command == "DELETE" else self.status

    def _token(self, handler):
        form = dict(parse_qsl(handler.rfile.read(int(handler.headers["Content-Length"])).decode()))
        assertion = form["client_assertion"]
        try:
            claims = jwt.decode(
                assertion,
                self.key.public_key(),
                ["RS384", "ES384"],
                audience=f"{self.base}/token",
                issuer="ours",
                subject="ours",
            )
        except (jwt.PyJWTError, TypeError):
            return 400
        is_sound = (
            form["grant_type"] == "client_credentials"
            and form["client_assertion_type"].endswith(":client-assertion-type:jwt-bearer")
            and jwt.get_unverified_header(assertion)["kid"] == "k1"
            and claims["exp"] <= time.time() + 300
            and claims["jti"] not in [earlier["jti"] for earlier in self.forms]
        )
        if not is_sound:
            return 400
        self.forms.append(form | claims)
        self.tokens.add(token := f"secret-{claims['jti']}")
        return json.dumps({"access_token": token, "token_type": "bearer"} | self.grant).encode()


def breaking(text, after, ranges=True, headers=None):
    """Each reply breaks off after so many bytes; without `ranges`, only the first does."""

    def answer(handler):
        asked = re.fullmatch(r"bytes=(\d+)-", handler.headers.get("Range", ""))
        if asked and not ranges:
            return text
        start = int(asked[1]) if asked else 0
        part = {"Content-Range": f"bytes {start}-{len(text) - 1}/{len(text)}"} if asked else {}
        handler.close_connection = True
        sent = {"Content-Length": len(text) - start} | part | (headers or {})
        return Reply(206 if asked else 200, sent, text[start : start + after])

    return answer
