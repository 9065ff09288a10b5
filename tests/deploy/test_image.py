"""The image's own command and health check, with SQLite in its volume."""

import json
import subprocess

from tests.deploy.site import Site
from tests.deploy.tools import DEPLOY, findings, serving


def test_trivy_finds_nothing(tmp_path):
    assert findings(DEPLOY / "Dockerfile", tmp_path) == []


def test_it_serves_and_its_health_check_tells(image, tmp_path):
    site = Site(tmp_path, DEPLOY / "systemd/config.toml")
    volume = image.path("/var/lib/delirium-cds")
    container = image.container(site.mounts | {"/var/lib/delirium-cds:rw": volume})
    port = image.settings["EXPOSE"]
    assert f"--port={port}" in image.listed("CMD")
    assert port in image.listed("HEALTHCHECK")[-1]
    check = [part.replace(port, str(site.port)) for part in image.listed("HEALTHCHECK")]

    command = *image.listed("ENTRYPOINT"), *image.listed("CMD"), *site.loopback
    with serving([*container, *command], site.url, site.log):
        assert subprocess.call([*container, *check]) == 0
        assert site.gives_a_card(site.url)
    assert subprocess.call([*container, *check]) == 1
    assert (volume / "delirium.db").stat().st_uid == 10001
    assert all(json.loads(line) for line in site.log.read_text().splitlines())
