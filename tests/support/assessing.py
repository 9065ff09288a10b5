"""Assesses resources as the command line does, without files on disk."""

import json
from datetime import datetime
from functools import cache
from pathlib import Path

import msgspec

from cds_service.assess import Assessor
from cds_service.config import Config
from cds_service.fhir.decode import decode
from cds_service.sources.export import Export
from tests.support.charts import bundle, hypertension, patient


@cache
def default_assessor():
    return Assessor(Config(timezone="UTC"))


def assess(*resources, at=None, surgery=None, gaps=(), assessor=None):
    """The JSON for one patient, who is 80 unless a Patient is given."""
    if not any(r.get("resourceType") == "Patient" for r in resources):
        resources = patient(), *resources
    page = decode(json.dumps(bundle(*resources)).encode())
    (records,) = Export({Path("chart.json"): page}).patients
    records.gaps |= dict.fromkeys(gaps, "the server answered 500")
    instant = at and datetime.fromisoformat(at).timestamp()
    found = (assessor or default_assessor()).assess(records, instant, surgery=surgery)
    return msgspec.json.decode(msgspec.json.encode(found.to_json()))


def feature(name, *resources, **options):
    """One input, in a chart whose lists are known to be kept."""
    return assess(hypertension(), *resources, **options)["features"][name]


def value(name, *resources, **options):
    return feature(name, *resources, **options)["value"]
