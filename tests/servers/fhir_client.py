"""The tests' own FHIR client. It shares no code with the service, so it can check on it."""

import requests


class FhirClient:
    def __init__(self, base, token=None):
        self.base, self.token = base, token

    def get(self, path, fresh=True):
        headers = {"Cache-Control": "no-cache"} if fresh else {}
        return self._send("GET", f"{self.base}/{path}", headers)

    def post(self, path, body):
        headers = {"Content-Type": "application/fhir+json"}
        return self._send("POST", f"{self.base}/{path}".rstrip("/"), headers, body)

    def pages(self, query):
        pages = [self.get(query)]
        while link := next_link(pages[-1]):
            # The token goes to this server and no other.
            assert link.startswith((f"{self.base}/", f"{self.base}?")), link
            pages.append(self._send("GET", link, {}))
        return pages

    def search(self, query):
        return [resource for page in self.pages(query) for resource in resources_of(page)]

    def put_all(self, resources):
        self._transact(
            {"resource": r, "request": {"method": "PUT", "url": reference(r)}} for r in resources
        )

    def delete_all(self, references):
        """By id: a conditional delete takes HAPI very long."""
        self._transact({"request": {"method": "DELETE", "url": url}} for url in references)

    def _transact(self, entries):
        self.post("", {"resourceType": "Bundle", "type": "transaction", "entry": list(entries)})

    def _send(self, method, url, headers, body=None):
        token = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        reply = requests.request(
            method,
            url,
            json=body,
            headers={"Accept": "application/fhir+json"} | headers | token,
            allow_redirects=False,
            timeout=120,
        )
        status = reply.status_code
        assert status in (200, 201), f"{method} {url[:200]}: {status} {reply.text[:1000]}"
        return reply.json()


def reference(resource):
    return f"{resource['resourceType']}/{resource['id']}"


def resources_of(page):
    return [entry["resource"] for entry in page.get("entry", ())]


def next_link(page):
    return next((link["url"] for link in page.get("link", ()) if link["relation"] == "next"), None)
