import json

import pytest
from click.testing import CliRunner

from cds_service.cli import main


@pytest.fixture
def run():
    return lambda *arguments: CliRunner().invoke(
        main, [*map(str, arguments)], catch_exceptions=False
    )


@pytest.fixture
def assess(run):
    """The lines of `assess --json`, which must succeed."""

    def lines(*arguments):
        result = run("assess", *arguments, "--json")
        assert result.exit_code == 0, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    return lines


@pytest.fixture
def write(tmp_path):
    def written(name, content):
        text = json.dumps(content) if isinstance(content, dict | list) else content
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return written
