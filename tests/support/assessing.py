"""Assesses resources as the command line does."""

import json
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from cds_service.assess import Assessor
from cds_service.batch.run import Batch
from cds_service.config import Config
from tests.support.charts import bundle, hypertension, patient


@cache
def default_assessor():
    return Assessor(Config(timezone="UTC"))


def assess(*resources, at=None, surgery=None, gaps=(), assessor=None):
    """The JSON for one patient, who is 80 unless a Patient is given."""
    if not any(r.get("resourceType") == "Patient" for r in resources):
        resources = patient(), *resources
    instant = at and datetime.fromisoformat(at).timestamp()
    batch = Batch(assessor or default_assessor(), partial(_assessed, instant, surgery, gaps))
    with TemporaryDirectory() as folder:
        chart = Path(folder, "chart.json")
        chart.write_text(json.dumps(bundle(*resources)))
        with batch.files([chart]) as results:
            (found,) = results
    assert not batch.account.failed, found
    return msgspec.json.decode(found.value)


def _assessed(instant, surgery, gaps, assessor, records):
    records.gaps |= dict.fromkeys(gaps, "the server answered 500")
    return msgspec.json.encode(assessor.assess(records, instant, surgery=surgery).to_json())


def feature(name, *resources, **options):
    """One input, in a chart whose lists are known to be kept."""
    return assess(hypertension(), *resources, **options)["features"][name]


def value(name, *resources, **options):
    return feature(name, *resources, **options)["value"]
