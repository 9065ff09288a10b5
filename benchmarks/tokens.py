"""The calling EHR's key and tokens."""

import json
import time
import uuid

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, rsa

ISSUER = "https://ehr.example.org"
_KEY_ID = "benchmark"
_NEW_KEY = {
    "RS384": lambda: rsa.generate_private_key(65537, 2048),
    "ES384": lambda: ec.generate_private_key(ec.SECP384R1()),
}
ALGORITHMS = tuple(_NEW_KEY)


class Signer:
    def __init__(self, algorithm: str) -> None:
        self._algorithm = algorithm
        self._key = _NEW_KEY[algorithm]()

    def jwks(self) -> str:
        public = jwt.get_algorithm_by_name(self._algorithm).to_jwk(self._key.public_key(), True)
        return json.dumps({"keys": [public | {"kid": _KEY_ID}]})

    def headers(self, url: str) -> dict[str, str]:
        """With a token that is good for one call to that URL."""
        now = int(time.time())
        claims = {"iss": ISSUER, "aud": url, "iat": now, "exp": now + 300, "jti": str(uuid.uuid4())}
        token = jwt.encode(claims, self._key, self._algorithm, {"kid": _KEY_ID})
        return {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
