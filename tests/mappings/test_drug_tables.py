"""The drug tables in mappings/ are well formed and agree with the reference RxNorm data."""

import csv
import gzip
import re
from collections import defaultdict
from pathlib import Path

import pytest

MAPPINGS = Path(__file__).resolve().parents[2] / "mappings"

# Every code of these classes is listed, because some EHRs send a code with no display.
COMPLETE_CLASSES = {
    "anticholinergic",
    "antipsychotic",
    "barbiturate",
    "benzodiazepine",
    "dementia_drug",
    "dopamine_blocker",
    "h2_blocker",
    "high_risk_opioid",
    "hypnotic",
    "levodopa",
    "melatonergic",
    "sedating_antihistamine",
    "z_drug",
}
PRESCRIBABLE_CLASSES = {"corticosteroid", "opioid", "procedural"}

# The exception: discontinued antihistamine remedies that contain one of these.
COUGH_AND_COLD = {
    "carbetapentane",
    "chlophedianol",
    "dextromethorphan",
    "guaifenesin",
    "phenylephrine",
    "phenylpropanolamine",
    "pseudoephedrine",
}

# Our ingredient, and the names of the RxNorm base ingredients it stands for, where they differ.
RENAMED = {
    "alimemazine": ["trimeprazine"],
    "aminocaproic acid": ["6-aminocaproic acid"],
    "aripiprazole": ["aripiprazole lauroxil"],
    "belladonna": [
        "belladonna alkaloids",
        "belladonna extract, usp",
        "levorotatory alkaloids of belladonna",
    ],
    "bromodiphenhydramine": ["bromazine"],
    "calcitonin": ["salmon calcitonin"],
    "carbocisteine": ["carbocysteine"],
    "chloral hydrate": ["chloral betaine", "trichloroacetaldehyde"],
    "cholestyramine": ["cholestyramine resin"],
    "chondroitin": ["chondroitin sulfates"],
    "clavulanate": ["clavulanic acid"],
    "clomethiazole": ["chlormethiazole"],
    "clorazepate": ["clorazepic acid"],
    "clotiapine": ["clothiapine"],
    "coenzyme q10": ["ubidecarenone", "ubiquinone"],
    "conjugated estrogens": ["estrogens, conjugated (usp)"],
    "dabigatran": ["dabigatran etexilate"],
    "diamorphine": ["heroin"],
    "dimetindene": ["dimethindene"],
    "dosulepin": ["dothiepin"],
    "flucloxacillin": ["floxacillin"],
    "flupentixol": ["flupenthixol"],
    "ginkgo": ["ginkgo biloba extract", "ginkgo biloba leaf extract"],
    "glycopyrrolate": ["glycopyrronium"],
    "hyoscyamus": ["hyoscyamus extract"],
    "insulin aspart": ["insulin aspart protamine, human", "insulin aspart, human"],
    "insulin glulisine": ["insulin glulisine, human"],
    "insulin lispro": ["insulin lispro protamine, human"],
    "insulin regular": ["insulin, regular, human"],
    "isosorbide mononitrate": ["isosorbide"],
    "levomepromazine": ["methotrimeprazine"],
    "lithium": ["lithium carbonate", "lithium citrate"],
    "loprazolam": ["triazulenone"],
    "melperone": ["metylperon"],
    "metamizole": ["dipyrone"],
    "morphine": ["morphine liposomal"],
    "mycophenolate": ["mycophenolate mofetil", "mycophenolic acid"],
    "omega-3": ["fish oil (containing omega-3 acids)", "omega-3 acid ethyl esters (usp)"],
    "opium": ["paregoric"],
    "pancrelipase": ["amylase", "lipase", "pancreatin", "protease"],
    "phenobarbital + quinidine": ["phenobarbital quinidine"],
    "pipotiazine": ["pipothiazine"],
    "piritramide": ["pirinitramide"],
    "polyethylene glycol": ["polyethylene glycol 3350"],
    "psyllium": ["ispaghula husk"],
    "senna": ["senna leaves", "sennosides, usp", "standardized senna concentrate"],
    "sodium picosulfate": ["picosulfurate"],
    "tenofovir": ["tenofovir alafenamide", "tenofovir disoproxil"],
    "thyroid extract": ["thyroid (usp)"],
    "ursodiol": ["ursodeoxycholate"],
    "vasopressin": ["vasopressin (usp)"],
    "vinylbital": ["butylvinal"],
    "vitamin b12": ["hydroxocobalamin"],
    "vitamin b6": ["pyridoxine"],
    "vitamin d": ["cholecalciferol", "ergocalciferol"],
    "vitamin e": ["alpha tocopherol", "tocopherol"],
    "vitamin k": ["vitamin k1"],
}
INGREDIENT_OF = {name: ours for ours, names in RENAMED.items() for name in names}
VEHICLES = {"glucose", "inert ingredients", "iv fluid", "sodium chloride", "water"}

# Our class, the reference class, and the RxNorm ingredients that only we put in it.
REFERENCE_CLASSES = [
    ("antipsychotic", "antipsychotic", {"carpipramine", "piperacetazine"}),
    ("benzodiazepine", "benzodiazepine", {"metaclazepam", "tetrazepam"}),
    ("dementia_drug", "antidementia", set()),
    ("h2_blocker", "h2_blocker", set()),
    ("z_drug", "z_drug", set()),
]

# Brands whose usual product today is not the one the reference data give for the bare name.
REUSED_BRANDS = {"Uro Blue", "Welldorm"}


def table(name):
    with (MAPPINGS / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def reference(path):
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def ingredients(row):
    return set(row["ingredients"].split(" + "))


def words(text):
    return frozenset(re.findall(r"[a-z]+|[0-9]+", text.lower()))


@pytest.fixture(scope="module")
def members():
    found = defaultdict(set)
    for row in table("drug-classes.csv"):
        found[row["class"]].add(row["ingredient"])
    return dict(found)


@pytest.fixture(scope="module")
def codes():
    return {row["rxcui"]: row for row in table("drug-codes.csv")}


@pytest.fixture(scope="module")
def names():
    return {words(row["words"]): ingredients(row) for row in table("drug-names.csv")}


@pytest.fixture(scope="module")
def rxnorm(shared):
    """Every reference code, with `ours`: its ingredients as our tables spell them."""
    folder = shared / "terminology" / "rxnorm"
    found = {row["rxcui"]: row for row in reference(folder / "ingredients.tsv")}
    for row in found.values():
        base = found[row["base_rxcui"]]["name"].lower()
        row["ours"] = set(INGREDIENT_OF.get(base, base).split(" + "))
    for row in reference(folder / "products.tsv.gz"):
        parts = [found[code]["ours"] for code in row["ingredient_rxcuis"].split("|") if code]
        found[row["rxcui"]] = row | {"ours": set().union(*parts)}
    return found


@pytest.mark.parametrize(
    ("name", "header", "order"),
    [
        ("drug-classes.csv", "class,ingredient,source", lambda r: (r["class"], r["ingredient"])),
        ("drug-codes.csv", "rxcui,ingredients,form,name", lambda r: int(r["rxcui"])),
        ("drug-names.csv", "ingredients,words,language", lambda r: (r["ingredients"], r["words"])),
    ],
    ids=["classes", "codes", "names"],
)
def test_table_is_sorted_without_duplicates(name, header, order):
    text = (MAPPINGS / name).read_bytes().decode("utf-8")
    assert text.startswith(header + "\n")
    assert "\r" not in text
    keys = [order(row) for row in table(name)]
    assert keys == sorted(set(keys))


def test_no_two_name_rows_have_the_same_words(names):
    assert len(names) == len(table("drug-names.csv"))


def test_columns_hold_only_known_values(members, codes):
    name_rows = table("drug-names.csv")
    assert set(members) == COMPLETE_CLASSES | PRESCRIBABLE_CLASSES | {"not_a_drug"}
    assert {row["form"] for row in codes.values()} == {"", "local", "oral", "systemic"}
    assert {row["language"] for row in name_rows} == {"de", "en"}
    assert [r for r in name_rows if not re.fullmatch(r"[a-z0-9]+( [a-z0-9]+)*", r["words"])] == []
    for row in [*codes.values(), *name_rows]:
        assert row["ingredients"] == " + ".join(sorted(ingredients(row))).lower()


def test_every_code_has_its_rxnorm_name(codes, rxnorm):
    assert [c for c, row in codes.items() if row["name"] != rxnorm.get(c, {}).get("name")] == []


def test_every_code_has_its_rxnorm_ingredients(codes, rxnorm):
    wrong = []
    for code, row in codes.items():
        ours, theirs = ingredients(row) - VEHICLES, rxnorm[code]["ours"] - VEHICLES
        if rxnorm[code].get("basis") == "incomplete":
            # The reference list may be short; what we add must be in the product's name.
            theirs |= {name for name in ours if name in row["name"].lower()}
        if ours != theirs:
            wrong.append((code, ours, theirs))
    assert wrong == []


@pytest.mark.parametrize(("ours", "theirs", "added"), REFERENCE_CLASSES)
def test_class_holds_exactly_the_reference_products(
    shared, members, codes, rxnorm, ours, theirs, added
):
    listed = {
        row["ingredient_rxcui"]
        for row in reference(shared / "terminology" / "drug-classes" / "classes.tsv")
        if row["class"] == theirs and row["include"] == "1"
    }
    wanted = added.union(*(rxnorm[code]["ours"] for code in listed))
    expected = {code for code, row in rxnorm.items() if row["ours"] & wanted}
    assert listed <= expected
    assert {c for c, row in codes.items() if ingredients(row) & members[ours]} == expected


def test_only_discontinued_cold_remedies_are_left_out(members, codes, rxnorm):
    classed = set().union(*(members[name] for name in COMPLETE_CLASSES))
    never_left_out = set().union(
        *(members[n] for n in COMPLETE_CLASSES - {"anticholinergic", "sedating_antihistamine"})
    )
    missing = [
        row["name"]
        for code, row in rxnorm.items()
        if code not in codes
        and row["ours"] & classed
        and not (
            row["ours"] & COUGH_AND_COLD
            and row["ours"] & members["sedating_antihistamine"]
            and not row["ours"] & never_left_out
            and (row["tty"] == "SCDF" or (row["tty"], row["in_prescribable_2025"]) == ("SBD", "no"))
        )
    ]
    assert missing == []


def test_prescribable_tablets_and_injections_are_listed(members, codes, rxnorm):
    classed = set().union(*(members[name] for name in PRESCRIBABLE_CLASSES))
    missing = [
        row["name"]
        for code, row in rxnorm.items()
        if code not in codes
        and row["ours"] & classed
        and row.get("in_prescribable_2025") == "yes"
        and re.search("Oral (Tablet|Capsule|Solution)|Inject|Transdermal", row["dose_form"])
    ]
    assert missing == []


def test_forms_follow_the_dose_form(codes, rxnorm):
    plain = {
        "Injection": "systemic",
        "Ophthalmic Solution": "local",
        "Oral Tablet": "oral",
        "Sublingual Film": "oral",
        "Topical Cream": "local",
    }
    for code, row in codes.items():
        source = rxnorm[code]
        is_product = source["tty"] in {"BPCK", "GPCK", "SBD", "SCD", "SCDF"}
        assert bool(row["form"]) == is_product, row
        assert row["form"] == plain.get(source.get("dose_form"), row["form"]), row


@pytest.mark.parametrize("name", ["benzodiazepine", "dementia_drug", "levodopa", "z_drug"])
def test_nasal_rectal_inhaled_and_patch_forms_are_not_local(members, codes, name):
    local = [row for row in codes.values() if row["form"] == "local"]
    assert [row["name"] for row in local if ingredients(row) & members[name]] == []


def test_every_classed_ingredient_is_found_by_its_own_name(members, names):
    classed = set().union(*(found for name, found in members.items() if name != "not_a_drug"))
    assert [name for name in classed if names.get(words(name)) != {name}] == []
    assert [name for name in members["not_a_drug"] if {name} not in names.values()] == []


def test_generic_names_agree_with_their_codes(codes, names, rxnorm):
    wrong = [
        row["name"]
        for code, row in codes.items()
        if "base_rxcui" in rxnorm[code]
        and names.get(words(row["name"]), ingredients(row)) != ingredients(row)
    ]
    assert wrong == []


def test_brand_names_agree_with_rxnorm(shared, names, rxnorm):
    wrong = set()
    for row in reference(shared / "terminology" / "rxnorm" / "brands.tsv.gz"):
        ours = names.get(words(row["brand"]))
        if ours is None or ours == {"vaccine"} or row["ambiguous"] == "1":
            continue
        theirs = set().union(*(rxnorm[c]["ours"] for c in row["ingredient_rxcuis"].split("|")))
        if ours - VEHICLES != theirs - VEHICLES:
            wrong.add(row["brand"])
    assert wrong == REUSED_BRANDS


def test_a_bare_salt_is_not_a_drug_name(names):
    salts = "acetate calcium chloride citrate magnesium phosphate potassium sodium sulfate"
    assert [salt for salt in words(salts) if words(salt) in names] == []


def test_dopamine_blockers_are_those_to_avoid_in_parkinsonism(members):
    tolerated = {"clozapine", "pimavanserin", "quetiapine"}
    antiemetics = {"metoclopramide", "prochlorperazine", "promethazine"}
    assert members["dopamine_blocker"] == (members["antipsychotic"] - tolerated) | antiemetics


@pytest.mark.parametrize(
    ("name", "outsiders"),
    [
        ("antipsychotic", {"lithium"}),
        ("hypnotic", {"dexmedetomidine", "melatonin", "phenobarbital", "propofol", "ramelteon"}),
        ("opioid", {"loperamide", "naloxone"}),
        ("procedural", {"fentanyl", "midazolam"}),
    ],
)
def test_lookalikes_stay_out_of_a_class(members, name, outsiders):
    assert members[name] & outsiders == set()
