import json
import secrets
import shutil
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.deploy.image import build
from tests.deploy.tools import DEPLOY, confined, run, stop, tool
from tests.servers.processes import free_port
from tests.support.needs import need
from tests.support.postgres import programs


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    return build(tmp_path_factory.mktemp("image"))


@pytest.fixture(scope="session")
def compose():
    command = tool("docker-compose"), "--file", DEPLOY / "compose/compose.yaml"
    return json.loads(
        run(*command, "--profile=census", "config", "--format=json").replace("$$", "$")
    )


@pytest.fixture(scope="session")
def vault(tmp_path_factory):
    """The files of deploy/compose/secrets, with a certificate for loopback."""
    folder = tmp_path_factory.mktemp("secrets")
    options = "req -x509 -newkey rsa:2048 -nodes -days 2 -keyout tls.key -out tls.crt"
    options += " -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    run(tool("openssl"), *options.split(), cwd=folder)
    for name in ("db-password", "db-admin-password"):
        (folder / name).write_text(secrets.token_hex() + "\n")
    for path in folder.iterdir():
        path.chmod(0o644)
    return folder


@pytest.fixture(scope="session")
def secrets_of(compose, vault):
    return lambda service: {
        f"/run/secrets/{secret['source']}": vault
        / Path(compose["secrets"][secret["source"]]["file"]).name
        for secret in compose["services"][service]["secrets"]
    }


@pytest.fixture(scope="session")
def database(compose, vault, secrets_of, tmp_path_factory):
    """PostgreSQL with Compose's options and init.sql. It asks for passwords and offers TLS."""
    need(str(programs()).startswith("/usr/"), "needs PostgreSQL's server programs under /usr")
    folder, port = tmp_path_factory.mktemp("database"), free_port()
    service = compose["services"]["db"]
    mounts = secrets_of("db") | {"/data:rw": folder, "/init.sql": DEPLOY / "compose/init.sql"}
    env = {"PATH": f"{programs()}:/usr/bin", "PGDATA": "/data", "PGPORT": str(port)}
    env |= {"PGHOST": "127.0.0.1", "PGPASSWORD": (vault / "db-admin-password").read_text().strip()}
    prefix = confined(mounts, env, user=service["user"])
    shutil.chown(folder, service["user"])
    password = service["environment"]["POSTGRES_PASSWORD_FILE"]
    run(*prefix, "initdb", "--no-sync", "-E", "UTF8", "--auth=scram-sha-256", "--pwfile", password)
    for name in ("crt", "key"):
        owned = f"--owner={service['user']}", "--mode=600"
        run("install", *owned, vault / f"tls.{name}", folder / f"server.{name}")
    command = *prefix, *service["command"], "-h", "127.0.0.1", "-k", "/tmp", "-l"
    log = tmp_path_factory.mktemp("log") / "postgres.log"
    with log.open("w") as output, subprocess.Popen(command, stderr=output) as process:
        try:
            deadline = time.monotonic() + 60
            while subprocess.call([*prefix, *service["healthcheck"]["test"][1:], "--quiet"]):
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            psql = *prefix, "psql", "--set=ON_ERROR_STOP=1", "--no-align", "--tuples-only"
            run(*psql, "--file=/init.sql")
            yield SimpleNamespace(port=port, log=log, psql=(*psql, "--dbname=delirium"))
        finally:
            stop(process)
