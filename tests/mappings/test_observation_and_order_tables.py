import csv
import gzip

import pytest

from cds_service.features.registry import FEATURES
from cds_service.terminology.tables import Tables
from tests.support.assessing import default_assessor

TABLES = Tables()


@pytest.fixture(scope="module")
def reference(shared):
    """Every name that the reference lists give each code."""
    names = {}
    for name in ("loinc/loinc_seen", "snomed-check/snomed_seen", "snomed-gps-2020/gps"):
        with gzip.open(shared / f"terminology/{name}.tsv.gz", "rt", encoding="utf-8") as file:
            for code, display, *_ in csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
                names.setdefault(code, set()).add(display.removesuffix(" (name shortened)"))
    return names


@pytest.mark.parametrize(
    "table", ["observation-codes", "daily-codes", "action-codes", "answer-codes", "route-codes"]
)
def test_each_code_exists_under_its_name(reference, table):
    rows = list(TABLES.rows(table, "code", "name"))
    assert rows
    assert [code for code, name in rows if name not in reference.get(code, ())] == []


def test_each_order_code_exists(reference):
    codes = {code for (code,) in TABLES.rows("bundle-items", "snomed")}
    assert codes
    assert codes <= reference.keys()


def test_every_input_and_measure_is_defined():
    measures = default_assessor().terms.observations.measures.keys()
    used = {name for feature in FEATURES.values() for name in (feature.name, *feature.measures)}
    assert used == measures
    for table in ("observation-codes", "observation-names", "units"):
        assert {concept for (concept,) in TABLES.rows(table, "concept")} - {"panel"} <= measures
