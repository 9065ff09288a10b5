"""The real `assess` command, on files and on a server."""

import json
import subprocess
from unittest.mock import ANY

from tests.servers.service import COMMAND
from tests.support.charts import bundle


def from_files(service, folder, charts, *options):
    for chart in charts:
        (folder / f"{chart[0]['id']}.json").write_text(json.dumps(bundle(*chart)))
    return _assess(service, folder, *options)


def from_server(service, fhir, charts, *options):
    patients = (f"--patient={chart[0]['id']}" for chart in charts)
    return _assess(service, f"--server={fhir.base}", *patients, *options)


def as_on_signing(cards):
    """`assess` signs nothing, so its risk card never rises to a warning. All else is the same."""
    return [card | {"indicator": ANY} for card in cards]


def _assess(service, *arguments):
    """By patient, under the configuration that the service runs on."""
    command = [*COMMAND, "assess", "--json", f"--config={service.config}", *arguments]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=600)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return {line["patient"]: line for line in map(json.loads, done.stdout.splitlines())}
