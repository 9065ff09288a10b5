"""A shipped configuration, filled in for a fictional EHR on loopback."""

import re
from datetime import UTC, datetime

import requests

from cds_service import config
from cds_service.web.demo import ward
from tests.census.hospital import ndjson
from tests.servers.processes import free_port
from tests.servers.service import checked, topics
from tests.servers.uploads import fixture_chart
from tests.support.ehr import PUBLIC_URL, Signer, hook_request

HOOK = "/cds-services/delirium-patient-view"


def is_kept_quietly(output):
    return "Kept for" in output and "overdue" in output and "mabel" not in output.lower()


class Site:
    def __init__(self, folder, shipped, database=None):
        assert config.load(shipped).public_url == PUBLIC_URL
        self.signer = Signer()
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        # After the shipped options, which they override.
        self.loopback = "--host=127.0.0.1", f"--port={self.port}"
        self.log = folder / "serve.log"
        self.mounts = {"/etc/delirium-cds": folder / "config"}
        text = re.sub("jwks_url = .*", 'jwks_file = "keys.json"', shipped.read_text())
        text = re.sub("fhir_servers = .*", "", text)
        if database:
            text = re.sub("@[^/]+", f"@127.0.0.1:{database.port}", text)
        (folder / "config").mkdir()
        (folder / "config/config.toml").write_text(text)
        (folder / "config/keys.json").write_text(self.signer.jwks)

    def add_census(self):
        """Its source is the fixtures, as a file beside the configuration."""
        folder = self.mounts["/etc/delirium-cds"]
        (folder / "export.ndjson").write_text(ndjson(ward.resources(datetime.now(UTC))))
        with (folder / "config.toml").open("a") as file:
            file.write('\n[clients.census]\npaths = ["export.ndjson"]\n')

    def post(self, url, padding=0, **options):
        body = hook_request(*fixture_chart("ben-sample"), padding="x" * padding)
        options.setdefault("headers", self.signer.headers(PUBLIC_URL + HOOK))
        return requests.post(url + HOOK, json=body, timeout=120, **options)

    def gives_a_card(self, url, **options):
        reply = self.post(url, **options)
        assert reply.status_code == 200, reply.text
        return topics(checked(reply.json())) == ["deliriumRisk"]
