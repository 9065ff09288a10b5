"""Products given by their RxNorm code alone, as Epic sends them."""

import csv
import gzip
import random

from cds_service.fhir.datatypes import Coding, Concept
from tests.support.assessing import default_assessor
from tests.support.charts import RXNORM

# The reference's names for the classes, and ours.
CLASSES = {
    "benzodiazepine": "benzodiazepine",
    "z_drug": "z_drug",
    "antipsychotic": "antipsychotic",
    "antidementia": "dementia_drug",
}


def rows(file):
    return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def test_no_product_of_these_classes_is_missed_and_no_other_is_taken_for_one(shared):
    with (shared / "terminology/drug-classes/classes.tsv").open(encoding="utf-8") as file:
        members = [r for r in rows(file) if r["class"] in CLASSES and r["include"] == "1"]
    class_of = {row["ingredient_rxcui"]: CLASSES[row["class"]] for row in members}
    # The reference leaves out clorazepic acid, which is clorazepate.
    class_of["235408"] = "benzodiazepine"
    with gzip.open(shared / "terminology/rxnorm/products.tsv.gz", "rt", encoding="utf-8") as file:
        sample = random.Random(1).sample(rows(file), 20_000)

    drugs, wrong, classed = default_assessor().terms.drugs, [], 0
    for row in sample:
        expected = {class_of[i] for i in row["ingredient_rxcuis"].split("|") if i in class_of}
        product = drugs.product((Concept((Coding(RXNORM, row["rxcui"]),)),), (), ())
        classed += bool(expected)
        if product.classes & set(CLASSES.values()) != expected:
            wrong.append(row["name"])
    assert classed > 400
    assert wrong == []
