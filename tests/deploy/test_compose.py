"""Compose's three commands, each with its own user, environment and secrets, on loopback."""

import json
import socket
import subprocess
from contextlib import contextmanager

import pytest
import requests
from urllib3 import HTTPSConnectionPool

from tests.deploy.site import Site, is_kept_quietly
from tests.deploy.tools import DEPLOY, confined, run, serving, tool
from tests.servers.processes import free_port

MIB = 2**20
# The image's version, and the one that the systemd guide installs.
both_proxies = pytest.mark.parametrize("caddy", ["caddy", "debian-caddy"])


@pytest.fixture(scope="module")
def cds(compose, image, database, secrets_of, tmp_path_factory):
    service = compose["services"]["cds"]
    folder = tmp_path_factory.mktemp("cds")
    site = Site(folder, DEPLOY / "compose/config/config.toml", database)
    site.backups = folder / "backups"
    run("install", "-d", "--owner=10001", site.backups)
    mounts = site.mounts | secrets_of("cds") | {"/backups:rw": site.backups}
    site.entry = *image.container(mounts), *service["entrypoint"]
    with serving([*site.entry, *service["command"], *site.loopback], site.url, site.log):
        yield site


@pytest.fixture
def proxy(caddy, compose, secrets_of, tmp_path):
    @contextmanager
    def in_front_of(upstream):
        service, port = compose["services"]["proxy"], free_port()
        env = service["environment"] | {"CDS_BIND": "127.0.0.1", "CDS_PORT": str(port)}
        env["CDS_UPSTREAM"] = f"127.0.0.1:{upstream}"
        (volume,) = service["volumes"]
        mounts = secrets_of("proxy") | {volume["target"]: volume["source"]}
        command = *confined(mounts, env, user=service["user"]), tool(caddy), "run", "--config"
        # Plain HTTP is answered, with an error, as soon as the port is open.
        with serving([*command, volume["target"]], f"http://127.0.0.1:{port}", tmp_path / "log"):
            yield f"https://127.0.0.1:{port}"

    return in_front_of


def test_only_the_proxy_is_published_and_all_are_confined(compose):
    services = compose["services"]
    assert [name for name, service in services.items() if "ports" in service] == ["proxy"]
    assert (
        str(services["proxy"]["ports"][0]["target"])
        == (services["proxy"]["environment"]["CDS_PORT"])
    )
    assert all(compose["networks"][name]["internal"] for name in services["db"]["networks"])
    assert all(s["read_only"] and s["cap_drop"] == ["ALL"] for s in services.values())


def test_the_caddyfile_is_formatted():
    assert run(tool("caddy"), "fmt", DEPLOY / "Caddyfile") == (DEPLOY / "Caddyfile").read_text()


@both_proxies
def test_a_signed_call_gets_its_card_and_no_other_does(proxy, cds, vault):
    tls = {"verify": vault / "tls.crt"}
    with proxy(cds.port) as url:
        assert cds.gives_a_card(url, **tls)
        assert cds.gives_a_card(url, padding=127 * MIB, **tls)
        refused = cds.post(url, headers={}, **tls)
    assert refused.status_code == 401
    assert "Strict-Transport-Security" in refused.headers
    assert "X-Frame-Options" not in refused.headers


@both_proxies
def test_only_the_public_paths_reach_the_service(proxy, cds, vault):
    with proxy(cds.port) as url:
        # requests would tidy the paths.
        port = int(url.rpartition(":")[2])
        with HTTPSConnectionPool("127.0.0.1", port, ca_certs=str(vault / "tls.crt")) as pool:
            for path in ("/healthz", "/readyz", "/metrics"):
                assert requests.get(cds.url + path, timeout=60).status_code == 200
                for start in ("", "/", "/app/..", "/app/%2e%2e"):
                    assert pool.request("GET", start + path).status == 404
            for path in ("/cds-services", "/app", "/app/launch", "/models", "/models/a"):
                # The proxy's own refusal has no type.
                assert "Content-Type" in pool.request("GET", path).headers
            assert "Content-Type" not in pool.request("GET", "/apple").headers


@both_proxies
def test_the_proxy_logs_a_failure_and_nothing_private(proxy, vault, tmp_path):
    headers = dict.fromkeys(("Authorization", "Cookie", "Referer"), "PRIVATE")
    with socket.socket() as down:
        down.bind(("127.0.0.1", 0))
        with proxy(down.getsockname()[1]) as url:
            for path, status in (("/app/PRIVATE", 502), ("/PRIVATE", 404)):
                options = {"headers": headers, "verify": vault / "tls.crt", "timeout": 60}
                reply = requests.post(f"{url}{path}?code=PRIVATE", "PRIVATE", **options)
                assert reply.status_code == status
    log = (tmp_path / "log").read_text()
    assert "PRIVATE" not in log
    entries = [json.loads(line) for line in log.splitlines() if '"status":502' in line]
    assert {entry["logger"] for entry in entries} == {"http.log.access", "http.log.error"}
    assert {entry["request"]["uri"] for entry in entries} == {"/app"}


def test_the_guides_commands_work(cds, database):
    assert cds.gives_a_card(cds.url)
    run(*cds.entry, "doctor", "--config=config.toml")
    run(*cds.entry, "store", "backup", "/backups/store", "--config=config.toml")
    assert (cds.backups / "store").stat().st_size
    owners = "SELECT DISTINCT rolname, rolsuper FROM pg_tables JOIN pg_roles"
    owners += " ON rolname = tableowner WHERE schemaname = 'public'"
    assert run(*database.psql, "--command", owners) == "delirium|f\n"


def test_the_census_runs_with_its_own_volume(compose, image, database, secrets_of, tmp_path):
    service = compose["services"]["census"]
    site = Site(tmp_path, DEPLOY / "compose/config/config.toml", database)
    site.add_census()
    run("install", "-d", "--owner=10001", tmp_path / "volume")
    (volume,) = (one["target"] for one in service["volumes"] if one["type"] == "volume")
    mounts = site.mounts | secrets_of("census") | {f"{volume}:rw": tmp_path / "volume"}
    entry = *image.container(mounts, service["environment"]), *service["entrypoint"]
    assert is_kept_quietly(run(*entry, *service["command"]))
    assert (service["restart"], service["environment"]["TMPDIR"]) == ("no", volume)


def test_the_database_does_not_log_a_rejected_row(database):
    sql = "CREATE TEMP TABLE t (a text, b text NOT NULL); INSERT INTO t VALUES ('PRIVATE', NULL)"
    assert subprocess.call([*database.psql, "--command", sql]) == 1
    assert "not-null constraint" in database.log.read_text()
    assert "PRIVATE" not in database.log.read_text()
