"""The diagnosis and operation tables are well formed and agree with the reference lists."""

import csv
import gzip
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

import pytest

MAPPINGS = Path(__file__).parents[2] / "mappings"

HEADERS = {
    "diagnosis-codes": "concept,system,code,name,source",
    "diagnosis-names": "concept,words,language,source",
    "operations": "kind,name,group,esc_class,open_cavity,bypass,length,source",
    "operation-codes": "kind,system,code,name,source",
    "operation-names": "kind,words,language,source",
}
CONCEPTS = {
    "alcohol_dependence",
    "anaphylaxis",
    "cerebrovascular",
    "chronic_pulmonary",
    "delirium",
    "dementia",
    "depression",
    "diabetes",
    "diabetes_complicated",
    "epilepsy",
    "fall",
    "headache_disorder",
    "hearing_impairment",
    "heart_failure",
    "hip_fracture",
    "lewy_body",
    "liver_mild",
    "liver_severe",
    "malnutrition",
    "mild_cognitive_impairment",
    "myocardial_infarction",
    "palliative_care",
    "parkinson_disease",
    "peripheral_vascular",
    "renal",
    "sedative_dependence",
    "seizure",
    "stroke",
    "vision_impairment",
}
GROUPS = {
    "abdominal",
    "cardiac",
    "dental",
    "endoscopic",
    "eye",
    "general",
    "gynaecological",
    "head_neck",
    "intracranial",
    "orthopaedic",
    "skin",
    "spinal",
    "thoracic",
    "urological",
    "vascular",
}
CODE_MARKERS = {"operation", "on_pump", "not_operation", "isolation"}
NAME_MARKERS = CODE_MARKERS | {"none", "off_pump", "keyhole", "open", "emergency"}
NAME_MARKERS |= {"keeps_sedative", "order:daily_screening", "order:dietitian", "order:drug_review"}
NAME_MARKERS |= {"order:geriatric_assessment", "order:physiotherapy"}

ICD10 = r"[A-Z]\d\d(\.[0-9A-Z]{1,4})?"
CODE_SHAPES = {
    "diagnosis-codes": {
        "snomed": r"[1-9]\d{5,17}",
        "icd10": ICD10,
        "icd10cm": ICD10,
        "icd10who": ICD10,
        "icd9cm": r"(\d{3}|V\d\d|E\d{3})(\.\d\d?)?",
    },
    "operation-codes": {
        "snomed": r"[1-9]\d{5,17}",
        "icd10pcs": r"[0-9A-HJ-NP-Z]{1,7}",
        "icd9pcs": r"\d\d\.\d\d?",
        "ops": r"[13589]-(\d\d[0-9a-z]?(\.[0-9a-z]{1,2})?)?",
    },
}


@cache
def table(name):
    with (MAPPINGS / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def coded(*systems):
    rows = [row for name in CODE_SHAPES for row in table(name) if row["system"] in systems]
    assert rows
    return rows


def column(name, field):
    return {row[field] for row in table(name)}


@cache
def reference(path):
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def titles(shared, path):
    return {row["code"]: row["title"] for row in reference(shared / "terminology" / path)}


def charted(shared, system):
    """Code and display pairs that the sample charts send in a code system."""
    return [
        (row["code"], row["display"])
        for kind in ("conditions", "procedures", "servicerequests")
        for path in shared.glob(f"data/*/freq-{kind}.tsv")
        for row in reference(path)
        if (row["system"] or "").endswith(system)
    ]


def undotted(row):
    return row["code"].replace(".", "")


def under(prefix, ordered):
    return ordered[bisect_left(ordered, prefix) : bisect_left(ordered, prefix + "~")]


def words(text):
    return set(re.findall(r"\w+", text))


def without_tag(term):
    return re.sub(r" \((disorder|finding|procedure|situation|event|regime/therapy)\)$", "", term)


def verhoeff_holds(code):
    """The check is a product in the symmetry group of a pentagon."""
    total = 0
    for place, character in enumerate(reversed(code)):
        digit = int(character)
        for _ in range(place % 8):
            digit = int("1576283094"[digit])
        turn = total + digit if total < 5 else total - digit
        total = turn % 5 + 5 * ((total < 5) != (digit < 5))
    return total == 0


@pytest.mark.parametrize("name", HEADERS)
def test_table_is_plain_sorted_csv(name):
    text = (MAPPINGS / f"{name}.csv").read_bytes().decode("utf-8")
    assert "\r" not in text
    header, *rows = csv.reader(text.splitlines())
    assert ",".join(header) == HEADERS[name]
    assert [row for row in rows if len(row) != len(header)] == []
    assert [cell for row in rows for cell in row if cell != cell.strip()] == []
    assert rows == sorted(rows)


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("diagnosis-codes", lambda row: (row["concept"], row["system"], row["code"])),
        ("diagnosis-names", lambda row: (row["concept"], frozenset(row["words"].split()))),
        ("operations", lambda row: row["kind"]),
        ("operation-codes", lambda row: (row["system"], row["code"])),
        ("operation-names", lambda row: (row["kind"], frozenset(row["words"].split()))),
    ],
)
def test_no_row_repeats_another(name, key):
    assert [found for found, count in Counter(map(key, table(name))).items() if count > 1] == []


@pytest.mark.parametrize("name", CODE_SHAPES)
def test_codes_have_the_shape_of_their_system(name):
    shapes = CODE_SHAPES[name]
    assert [
        row for row in table(name) if not re.fullmatch(shapes[row["system"]], row["code"])
    ] == []
    assert [row for row in table(name) if not (row["name"] and row["source"])] == []


def test_every_concept_has_codes_and_names():
    assert column("diagnosis-codes", "concept") == CONCEPTS | {"past", "none"}
    assert column("diagnosis-names", "concept") == CONCEPTS | {"none"}


def concepts_of(row):
    """Every concept that a row's own code would be given."""
    family = {"icd10cm": {"icd10"}, "icd10who": {"icd10"}, "icd10": {"icd10cm", "icd10who"}}
    systems = {row["system"]} | family.get(row["system"], set())
    return {
        other["concept"]
        for other in table("diagnosis-codes")
        if other["system"] in systems
        and row["code"].startswith(other["code"])
        and (row["system"] != "snomed" or row["code"] == other["code"])
    }


def test_a_past_code_also_has_a_concept():
    past = [row for row in table("diagnosis-codes") if row["concept"] == "past"]
    assert [row for row in past if not concepts_of(row) & CONCEPTS] == []


def test_no_code_is_both_a_diagnosis_and_none():
    rows = table("diagnosis-codes")
    assert [row for row in rows if concepts_of(row) > {"none"}] == []


def test_kinds_are_defined_and_each_has_a_name():
    kinds = column("operations", "kind")
    assert not kinds & NAME_MARKERS
    assert column("operation-codes", "kind") - kinds == CODE_MARKERS
    assert column("operation-names", "kind") == kinds | NAME_MARKERS


def test_operation_properties_take_known_values():
    assert column("operations", "group") == GROUPS
    assert column("operations", "esc_class") <= {"", "1", "2", "3"}
    assert column("operations", "open_cavity") <= {"", "yes", "no"}
    assert column("operations", "bypass") <= {"no", "yes", "assumed"}
    assert column("operations", "length") <= {"short", "usual", "long"}


def test_cardiac_operations_are_class_3_and_alone_use_bypass():
    rows = table("operations")
    assert {row["esc_class"] for row in rows if row["group"] == "cardiac"} == {"3"}
    assert {row["bypass"] for row in rows if row["group"] != "cardiac"} == {"no"}


@pytest.mark.parametrize("name", ["diagnosis-names", "operation-names"])
def test_words_are_written_as_the_matcher_sees_them(name):
    assert column(name, "language") == {"en", "de"}
    folded = re.compile(r"[a-z0-9]+( [a-z0-9]+)*")
    assert [text for text in column(name, "words") if not folded.fullmatch(text)] == []


@pytest.mark.parametrize(
    ("name", "field"), [("diagnosis-names", "concept"), ("operation-names", "kind")]
)
def test_every_none_row_cancels_something(name, field):
    meaningful = [words(row["words"]) for row in table(name) if row[field] != "none"]
    nones = [words(row["words"]) for row in table(name) if row[field] == "none"]
    assert [none for none in nones if not any(other < none for other in meaningful)] == []
    assert [none for none in nones if none in meaningful] == []


def test_snomed_check_digits_hold():
    assert not verhoeff_holds("52448007")
    assert not verhoeff_holds("25448006")
    assert [row for row in coded("snomed") if not verhoeff_holds(row["code"])] == []


def test_snomed_codes_have_their_terms_and_licence_tag(shared):
    folder = shared / "terminology"
    gps = {row["code"]: row["fsn"] for row in reference(folder / "snomed-gps-2020/gps.tsv.gz")}
    seen = reference(folder / "snomed-check/snomed_seen.tsv.gz")
    candidates = reference(folder / "condition-sets/snomed_candidates.tsv")
    terms = defaultdict(set)
    for code, term in [
        *gps.items(),
        *((row["code"], row["display"]) for row in seen),
        *((row["sctid"], row["term"]) for row in candidates),
        *charted(shared, "snomed.info/sct"),
    ]:
        terms[code].add(without_tag(term.strip()))
    rows = coded("snomed")
    assert [row for row in rows if row["name"] not in terms[row["code"]]] == []
    assert [row for row in rows if (row["source"] == "GPS 2020") != (row["code"] in gps)] == []


def test_icd10cm_codes_have_their_titles(shared):
    known = titles(shared, "icd/icd10cm_2026.tsv.gz")
    rows = coded("icd10", "icd10cm")
    assert [row for row in rows if known.get(undotted(row)) != row["name"]] == []


def test_who_codes_exist_and_do_not_borrow_who_titles(shared):
    known = titles(shared, "icd10-who/icd10_who_2019.tsv.gz")
    assert [row for row in coded("icd10", "icd10who") if undotted(row) not in known] == []
    rows = coded("icd10who")
    assert [row for row in rows if row["name"].lower() == known[undotted(row)].lower()] == []


def test_icd9_diagnoses_exist_and_whole_codes_have_their_titles(shared):
    known = titles(shared, "icd/icd9cm_v32_dx.tsv.gz")
    ordered = sorted(known)
    rows = coded("icd9cm")
    assert [row for row in rows if not under(undotted(row), ordered)] == []
    whole = [row for row in rows if undotted(row) in known]
    assert [row for row in whole if row["name"] != known[undotted(row)]] == []


def test_icd10pcs_names_hold_for_every_code_under_the_prefix(shared):
    known = titles(shared, "icd/icd10pcs_2024.tsv.gz")
    ordered = sorted(known)
    rows = coded("icd10pcs")
    assert [row for row in rows if not under(row["code"], ordered)] == []
    assert [
        (row["code"], code)
        for row in rows
        if row["source"] != "project"
        for code in under(row["code"], ordered)
        if not words(row["name"]) <= words(known[code])
    ] == []


def test_icd9_procedures_have_their_titles(shared):
    known = set(charted(shared, "mimic-procedure-icd9"))
    assert [row for row in coded("icd9pcs") if (undotted(row), row["name"]) not in known] == []
