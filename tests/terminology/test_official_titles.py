"""A code's own title must never be read as taking the code back."""

import csv
import gzip

import pytest

from cds_service.fhir.datatypes import Coding, Concept
from tests.support.assessing import default_assessor
from tests.support.charts import ICD10CM, SNOMED


@pytest.mark.parametrize(
    ("table", "system"),
    [
        ("icd/icd10cm_2026", ICD10CM),
        ("icd/icd9cm_v32_dx", "http://hl7.org/fhir/sid/icd-9-cm"),
        ("icd10-who/icd10_who_2019", "http://hl7.org/fhir/sid/icd-10"),
        ("snomed-gps-2020/gps", SNOMED),
    ],
)
def test_a_diagnosis_stands_beside_its_official_title(shared, table, system):
    diagnoses, read, doubted = default_assessor().terms.diagnoses, 0, []
    with gzip.open(shared / f"terminology/{table}.tsv.gz", "rt", encoding="utf-8") as file:
        for code, title, *_ in csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
            concept = Concept((Coding(system, code),), title)
            if diagnoses.by_code(concept):
                read += 1
                doubted += [title for f in diagnoses.read(concept).findings if f.suspected]
    assert read > 200
    # That one title is a doubt in itself.
    assert set(doubted) <= {"Mild or no visual impairment, binocular"}
