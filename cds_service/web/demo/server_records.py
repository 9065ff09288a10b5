"""Reads patients from someone else's FHIR server. Only `_page` talks to it, and only by GET."""

import re
from datetime import UTC, datetime
from urllib.parse import urlencode

import msgspec
import requests
from urllib3.exceptions import LocationParseError

from cds_service.errors import BadInput
from cds_service.sources.addresses import is_web_address, is_within
from cds_service.web.demo.records import Json, Unavailable, items, next_page, resources, text

PATIENT_ID = r"\A(?!\.+\Z)[A-Za-z0-9.-]{1,64}\Z"
TIMEOUT_SECONDS = 20
_MAX_PAGES = 5
_LIST_LENGTH = 30


class ServerRecords:
    def __init__(self, base: str) -> None:
        self.base = base

    def patients(self, query: str) -> list[Json]:
        searches: list[dict[str, str | list[str]]]
        if not query:
            year = datetime.now(UTC).year
            searches = [{"birthdate": [f"ge{year - 105}-01-01", f"lt{year - 70}-01-01"]}]
        elif re.match(PATIENT_ID, query):
            searches = [{"_id": query}, {"name": query}]
        else:
            searches = [{"name": [re.sub(r"[\\,$|]", r"\\\g<0>", w) for w in query.split()]}]
        found: dict[str, Json] = {}
        for search in searches:
            query_string = urlencode({**search, "_count": _LIST_LENGTH}, doseq=True)
            page = self._page(f"{self.base}/Patient?{query_string}", "Bundle")
            found |= {text(patient, "id"): patient for patient in resources(page, "Patient")}
        return [patient for key, patient in found.items() if re.match(PATIENT_ID, key)]

    def get(self, path: str) -> Json:
        """A search's first pages come as one Bundle, which keeps the link to any further page."""
        kind, is_search, _ = path.partition("?")
        if not is_search:
            return self._page(f"{self.base}/{path}", kind.partition("/")[0])
        bundle = self._page(f"{self.base}/{path}", "Bundle")
        for _page_number in range(1, _MAX_PAGES):
            url = next_page(bundle)
            if not is_within(url, self.base):
                break
            page = self._page(url, "Bundle")
            bundle = page | {"entry": items(bundle, "entry") + items(page, "entry")}
        return bundle

    def version(self) -> str:
        statement = self._page(f"{self.base}/metadata?_summary=true", "CapabilityStatement")
        return text(statement, "fhirVersion")

    def _page(self, url: str, kind: str) -> Json:
        # Without no-cache, HAPI repeats a search's old result for a minute.
        headers = {"Accept": "application/fhir+json", "Cache-Control": "no-cache"}
        try:
            answer = requests.get(
                url, headers=headers, timeout=TIMEOUT_SECONDS, allow_redirects=False
            )
        except requests.Timeout as error:
            raise Unavailable("The FHIR server did not answer in time.") from error
        except (requests.RequestException, LocationParseError) as error:
            raise Unavailable("The FHIR server could not be reached.") from error
        if answer.status_code != 200:
            raise Unavailable(f"The FHIR server answered HTTP {answer.status_code}.")
        try:
            body = msgspec.json.decode(answer.content, type=Json)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise Unavailable("The FHIR server's answer is not FHIR JSON.") from error
        if body.get("resourceType") != kind:
            raise Unavailable(f"The FHIR server's answer is not a {kind}.")
        return body


def connect(url: str) -> ServerRecords:
    """Fails at once, in the terminal, unless an R4 server answers at the URL."""
    if not is_web_address(url) or "?" in url or "#" in url:
        raise BadInput(
            "--server must be a FHIR base URL without a password or query, "
            "such as https://hapi.fhir.org/baseR4"
        )
    records = ServerRecords(url.rstrip("/"))
    try:
        version = records.version()
    except Unavailable as error:
        raise BadInput(f"--server {url}: {error}") from error
    if version and not version.startswith("4."):
        raise BadInput(f"--server {url}: it speaks FHIR {version!r}, and the demo needs R4.")
    return records
