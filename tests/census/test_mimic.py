"""The MIMIC demo, with each patient's dates moved so that most are in hospital together."""

import gzip
import json
import math
import re
from datetime import date, datetime, timedelta
from functools import cache

import pytest
from click.testing import CliRunner

from cds_service import config
from cds_service.assess import Assessor
from cds_service.batch.run import Batch
from cds_service.cli import main
from cds_service.cli.loading import collect
from cds_service.features.daily import daily_inputs
from cds_service.study.outcomes import Outcomes
from cds_service.study.reading import Reader
from tests.support.needs import ROOT

CONFIG = ROOT / "docs/examples/mimic/config.toml"
AT = datetime.fromisoformat("2150-06-15T05:00:00-04:00")
FILES = "Derived*", "MimicEncounter*", "MimicPatient.*", "MimicLocation.*", "MimicCondition.*"
FILES += "MimicMedication.*", "MimicMedicationMix.*", "MimicMedicationAdm*", "MimicMedicationReq*"
DATE = re.compile(rb'(?<=")2[012]\d\d-\d\d-\d\d(?=[T"])')
OWNER = re.compile(rb'"Patient/([\w-]+)"')


def read(path):
    return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]


def patient_of(resource):
    return resource["subject"]["reference"].removeprefix("Patient/")


@cache
def moved(day, days):
    return str(date.fromisoformat(day.decode()) + timedelta(days)).encode()


@pytest.fixture(scope="module")
def export(shared, tmp_path_factory):
    """The day of a screen becomes the census's. For the unscreened, that of an admission does."""
    source, folder = shared / "data/mimic-iv-demo", tmp_path_factory.mktemp("mimic")
    days = {patient_of(e): e["period"]["start"] for e in read(source / "MimicEncounter.ndjson.gz")}
    for found in read(source / "DerivedObservationAssessments.ndjson.gz"):
        if found["code"]["coding"][0]["code"] == "CAMICU":
            days[patient_of(found)] = found["effectiveDateTime"]
    shifts = {key: (AT.date() - date.fromisoformat(day[:10])).days for key, day in days.items()}
    for path in (path for pattern in FILES for path in source.glob(pattern)):
        with gzip.open(path) as lines, (folder / path.stem).open("wb") as out:
            for line in lines:
                owner = OWNER.search(line)
                by = shifts.get(owner[1].decode() if owner else json.loads(line)["id"], 0)
                out.write(DATE.sub(lambda day, by=by: moved(day[0], by), line))
    return folder


@pytest.fixture(scope="module")
def census(export):
    arguments = "census", export, "--config", CONFIG, "--at", AT.isoformat(), "--json"
    result = CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_it_lists_exactly_those_in_hospital(export, census):
    def covers(period):
        return datetime.fromisoformat(period["start"]) <= AT < datetime.fromisoformat(period["end"])

    # MIMIC keeps its admissions in this file, apart from emergency visits and ICU stays.
    admissions = map(json.loads, (export / "MimicEncounter.ndjson").read_text().splitlines())
    expected = {patient_of(one) for one in admissions if covers(one["period"])}
    assert 50 <= len(expected) < 100
    assert sorted(line["patient"] for line in census) == sorted(expected)
    assert not [line for line in census if "not_assessed" in line or not line["census"]["ward"]]


def test_its_daily_inputs_are_the_training_rows_of_that_day(export, census):
    names = tuple(daily_inputs())
    reader = Reader("daily", names, Outcomes("daily", "screen"))
    shares = collect(Batch(Assessor(config.load(CONFIG)), reader, reader.types), [export])
    rows = {
        case.patient: {n: v for n, v in zip(names, line, strict=True) if not math.isnan(v)}
        for share in shares
        for case, line in zip(share.cases, share.lines, strict=True)
        if case.at == AT.timestamp()
    }
    served = {
        line["patient"]: {n: line["features"][n]["value"] for n in line["features"].keys() & names}
        for line in census
    }
    assert len(rows) >= 50 and sum(map(len, rows.values())) > 100 * len(rows)
    assert {patient: served[patient] for patient in rows} == rows
