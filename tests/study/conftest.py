import json
from functools import cache
from unittest.mock import patch

import pytest
from click.testing import CliRunner

from cds_service.cli import main
from cds_service.study import bootstrap
from tests.support.simulated import simulate


def _run(*arguments):
    return CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """Runs a command that must succeed. Gives its metrics.json, with its folder as `out`."""

    def succeed(*arguments):
        out = tmp_path_factory.mktemp("out")
        with patch.object(bootstrap, "ROUNDS", 200):
            result = _run(*arguments, "--out", out)
        assert result.exit_code == 0, result.stderr
        return json.loads((out / "metrics.json").read_text()) | {"out": out}

    return succeed


@pytest.fixture
def refused(tmp_path):
    """Runs a command that must refuse its input and leave the folder as it was. Gives the error."""

    def fail(*arguments):
        (out := tmp_path / "kept").mkdir(exist_ok=True)
        (out / "report.html").write_text("earlier")
        result = _run(*arguments, *([] if "--out" in arguments else ["--out", out]))
        assert result.exit_code == 2, result.output
        assert [(file.name, file.read_text()) for file in out.iterdir()] == [
            ("report.html", "earlier")
        ]
        return result.stderr

    return fail


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """A recipe's cohort, and the file that holds it."""

    @cache
    def made(recipe, patients):
        cohort = simulate(recipe, patients)
        return cohort, cohort.write(tmp_path_factory.mktemp("cohort") / "export.ndjson")

    return made


@pytest.fixture
def real_cohort(shared):
    return shared / "data/surge-ahead-cohort/cohort.csv"
