"""The drug tables in mappings/ are well formed and agree with the reference RxNorm and ATC data."""

import csv
import gzip
import re
from collections import defaultdict
from pathlib import Path

import pytest

from cds_service.terminology.words import Names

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

# Codes that the reference lacks, each seen with this name in published records or code.
PUBLIC_EXAMPLES = {
    "202363": "Xanax",
    "352393": "Abilify",
    "757594": "Jolivette 28 Day Pack",
    "1187314": "Tylenol PM Pill",
    "1310197": "acetaminophen 300 MG / hydrocodone bitartrate 5 MG [Vicodin]",
}

# The reference gives this product scopolamine, though its name says methscopolamine.
CORRECTED = {"1012946": {"carbinoxamine", "methscopolamine", "pseudoephedrine"}}

# ATC codes whose title does not name their ingredients as we do, and a word of that title.
ATC_BY_TITLE = {
    "A03BB03": ("methscopolamine", "methylscopolamine"),
    "A03CA02": ("chlordiazepoxide + clidinium", "clidinium"),
    "A09AA02": ("pancrelipase", "lipase"),
    "A10AB01": ("insulin regular", "human"),
    "A10AC01": ("insulin isophane", "human"),
    "A10AD01": ("insulin isophane + insulin regular", "human"),
    "B05AX01": ("blood product", "erythrocytes"),
    "C01DA05": ("pentaerythritol", "pentaerithrityl"),
    "G02CX04": ("black cohosh", "cimicifugae"),
    "J01CR01": ("ampicillin + sulbactam", "ampicillin"),
    "J01CR02": ("amoxicillin + clavulanate", "amoxicillin"),
    "J01CR05": ("piperacillin + tazobactam", "piperacillin"),
    "J07BB02": ("vaccine", "influenza"),
    "N06AX25": ("st johns wort", "hyperici"),
    "N06CA02": ("flupentixol + melitracen", "melitracen"),
    "N06CA03": ("fluoxetine + olanzapine", "fluoxetine"),
    "N07BC03": ("levomethadyl", "levacetylmethadol"),
    "N07BC51": ("buprenorphine + naloxone", "buprenorphine"),
    "V06DC01": ("glucose", "glucose"),
}

# Our ingredient, and the names of the RxNorm base ingredients it stands for, where they differ.
RENAMED = {
    "albumin human": ["albumin human, usp"],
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
    "collagenase": ["collagenase clostridium histolyticum"],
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
    "tuberculin": ["purified protein derivative of tuberculin"],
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
# Brands that we give one summary ingredient in place of RxNorm's list.
SUMMARISED_BRANDS = {"Extraneal", "Fleet Enema", "Kcentra", "Nephrocaps"}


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
    """The rows that come from RxNorm itself."""
    return {row["rxcui"]: row for row in table("drug-codes.csv") if row["source"] == "RxNorm"}


@pytest.fixture(scope="module")
def complete(members):
    return set().union(*(members[name] for name in COMPLETE_CLASSES))


@pytest.fixture(scope="module")
def named():
    """The ingredients that a text names."""
    rows = Names((row["ingredients"], row["words"]) for row in table("drug-names.csv"))
    return lambda text: {part for both in rows.find(text) for part in both.split(" + ")}


@pytest.fixture(scope="module")
def ndcs():
    return {row["ndc"]: row for row in table("drug-ndc.csv")}


@pytest.fixture(scope="module")
def atc():
    return {row["atc"]: row for row in table("drug-atc.csv")}


@pytest.fixture(scope="module")
def atc_titles(shared):
    rows = reference(shared / "terminology" / "atc" / "atc_2026.tsv")
    return {row["atc"]: row["name"] for row in rows}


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
    for code, ours in CORRECTED.items():
        found[code]["ours"] = ours
    return found


@pytest.fixture(scope="module")
def packages(shared, codes, rxnorm):
    """For each reference NDC in 5-4 form, the ingredients, form and name of its packages."""
    folder = shared / "terminology" / "rxnorm"
    found = defaultdict(list)
    for row in reference(folder / "ndc.tsv.gz"):
        ours, theirs = codes.get(row["rxcui"]), rxnorm[row["rxcui"]]
        drug = (ingredients(ours), ours["form"]) if ours else (theirs["ours"], "")
        found[row["ndc11"][:9]].append((*drug, theirs["name"]))
    for row in reference(folder / "ndc9_letter_a_fda2019.tsv.gz"):
        parts = set().union(*(rxnorm[c]["ours"] for c in row["ingredient_rxcuis"].split("|")))
        found[row["ndc9"]].append((parts, "", " + ".join(sorted(parts))))
    return {f"{code[:5]}-{code[5:]}": drugs for code, drugs in found.items()}


@pytest.mark.parametrize(
    ("name", "header", "order"),
    [
        ("drug-classes.csv", "class,ingredient,source", lambda r: (r["class"], r["ingredient"])),
        ("drug-codes.csv", "rxcui,ingredients,form,name,source", lambda r: int(r["rxcui"])),
        (
            "drug-names.csv",
            "ingredients,words,language,source",
            lambda r: (r["ingredients"], r["words"]),
        ),
        ("drug-ndc.csv", "ndc,ingredients,form,name,source", lambda r: r["ndc"]),
        ("drug-atc.csv", "atc,ingredients,form,name,source", lambda r: r["atc"]),
    ],
    ids=["classes", "codes", "names", "ndc", "atc"],
)
def test_table_is_sorted_without_duplicates(name, header, order):
    text = (MAPPINGS / name).read_bytes().decode("utf-8")
    assert text.startswith(header + "\n")
    assert "\r" not in text
    keys = [order(row) for row in table(name)]
    assert keys == sorted(set(keys))
    assert [row for row in table(name) if not row["source"] or row.get("name") == ""] == []


def test_no_two_name_rows_have_the_same_words(names):
    assert len(names) == len(table("drug-names.csv"))


def test_columns_hold_only_known_values(members, codes, ndcs, atc):
    name_rows = table("drug-names.csv")
    assert set(members) == COMPLETE_CLASSES | PRESCRIBABLE_CLASSES | {"not_a_drug"}
    assert {row["form"] for row in codes.values()} == {"", "local", "oral", "systemic"}
    assert {row["language"] for row in name_rows} == {"de", "en"}
    assert [r for r in name_rows if not re.fullmatch(r"[a-z0-9]+( [a-z0-9]+)*", r["words"])] == []
    for row in [*codes.values(), *name_rows, *ndcs.values(), *atc.values()]:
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


def test_no_product_of_a_complete_class_is_left_out(complete, codes, rxnorm, named):
    missing = [
        row["name"]
        for code, row in rxnorm.items()
        if code not in codes
        and complete
        & (row["ours"] | (named(row["name"]) if row.get("basis") == "incomplete" else set()))
    ]
    assert missing == []


def test_codes_from_elsewhere_are_tagged_and_agree_with_their_names(rxnorm, named):
    rows = [row for row in table("drug-codes.csv") if row["source"] != "RxNorm"]
    assert {row["rxcui"]: row["name"] for row in rows} == PUBLIC_EXAMPLES
    assert {row["source"] for row in rows} == {"public example"}
    assert PUBLIC_EXAMPLES.keys() & rxnorm.keys() == set()
    assert [row for row in rows if named(row["name"]) != ingredients(row)] == []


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
    assert wrong == REUSED_BRANDS | SUMMARISED_BRANDS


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


def test_names_tagged_rxnorm_are_its_ingredients_or_brands(shared, rxnorm):
    brands = reference(shared / "terminology" / "rxnorm" / "brands.tsv.gz")
    theirs = {words(row["brand"]) for row in brands}
    theirs |= {words(row["name"]) for row in rxnorm.values() if "base_rxcui" in row}
    for row in table("drug-names.csv"):
        assert row["source"] == ("RxNorm" if words(row["words"]) in theirs else "project"), row


@pytest.mark.parametrize(
    "rest",
    ["bag", "intake", "LR", "NS", "piggyback", "PO intake", "soln", "solution", "syringe", "vial"],
)
def test_a_container_or_shorthand_does_not_name_an_unknown_drug(named, rest):
    assert named(f"Unheardofol 5 mg {rest}") == set()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Albumin 25% (12.5g / 50mL)", {"albumin human"}),
        ("Amino Acids 5%-Dextrose 15%", {"feed"}),
        ("Antipsychotic - Atypical Dopamine-Serotonin Antagonists", set()),
        ("Boost Glucose Control", {"feed"}),
        ("Erythrozytenkonzentrat", {"blood product"}),
        ("fentanyl citrate in sodium chloride", {"fentanyl", "iv fluid"}),
        ("insulin lispro protamine", {"insulin lispro"}),
        ("Mapap PM", {"acetaminophen", "diphenhydramine"}),
        ("No information about medications", set()),
        ("Prismasate (B32 K2)", {"dialysis fluid"}),
        ("Tylenol Severe Allergy", {"acetaminophen", "diphenhydramine"}),
    ],
)
def test_what_a_text_names(named, text, expected):
    assert named(text) == expected


def test_ndc_table_holds_every_unambiguous_product_of_a_complete_class(
    members, complete, ndcs, packages
):
    classed = set().union(*members.values()) - VEHICLES
    expected = {
        code
        for code, drugs in packages.items()
        if drugs[0][0] & complete
        and len({frozenset(parts & classed) for parts, _, _ in drugs}) == 1
        and len({form == "local" for _, form, _ in drugs if form}) <= 1
    }
    assert set(ndcs) == expected


def test_every_ndc_has_what_all_its_packages_share(ndcs, packages):
    for code, row in ndcs.items():
        parts, forms, titles = zip(*packages[code], strict=True)
        assert ingredients(row) == set.intersection(*parts), row
        assert row["form"] in forms or (row["form"] == "" and len(set(forms)) > 1), row
        if all(each == ingredients(row) for each in parts):
            assert row["name"] in titles, row
        else:
            assert row["name"] == row["ingredients"] + " with other drugs", row


def test_an_ndc_reused_for_another_drug_is_left_out(ndcs):
    assert ndcs["00591-0241"]["ingredients"] == "lorazepam"
    # Haloperidol once, cetirizine later.
    assert "00045-0242" not in ndcs


def test_every_atc_code_has_the_ingredients_of_its_title(atc, atc_titles, named):
    assert atc.keys() - atc_titles.keys() == set()
    for code, row in atc.items():
        if code in ATC_BY_TITLE:
            ours, word = ATC_BY_TITLE[code]
            assert row["ingredients"] == ours, row
            assert word in words(atc_titles[code]), row
        elif len(code) == 7:
            assert ingredients(row) == named(atc_titles[code]), row


def test_atc_names_are_our_own(atc):
    for code, row in atc.items():
        ours = row["ingredients"]
        group = "any " + ours.split(" + ")[0].replace("_", " ")
        assert row["name"] in ({ours, f"{ours} with other drugs"} if len(code) == 7 else {group})


def test_every_single_drug_of_a_complete_class_has_its_atc_codes(complete, atc, atc_titles, named):
    missing = {
        code
        for code, title in atc_titles.items()
        if len(code) == 7 and title.isalpha() and named(title) & complete and code not in atc
    }
    assert missing == set()


def test_an_atc_group_holds_only_its_class(members, atc, atc_titles, named):
    outsiders = set()
    for prefix, row in atc.items():
        if len(prefix) == 7 or ingredients(row) <= members["not_a_drug"]:
            continue
        for code, title in atc_titles.items():
            drugs = named(title) if len(code) == 7 and code.startswith(prefix) else set()
            if drugs and not all(drugs & members[name] for name in ingredients(row)):
                outsiders |= drugs
    # A veterinary antipsychotic, and two anaesthetics that have rows of their own.
    assert outsiders == {"acepromazine", "methohexital", "thiopental"}


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("N04BA02", ("levodopa", "")),
        ("N05AN01", ("lithium", "")),
        ("N05BA06", ("lorazepam", "")),
        ("N05BA14", ("benzodiazepine", "")),
        ("N05CH01", ("melatonin", "")),
        ("N05CM09", None),
        ("N05CM18", ("dexmedetomidine", "")),
        ("N06DX01", ("memantine", "")),
        ("N06DX02", ("ginkgo", "")),
        ("S01FA01", ("atropine", "local")),
    ],
)
def test_the_longest_atc_prefix_gives_the_drug(atc, code, expected):
    rows = (atc[code[:length]] for length in range(7, 0, -1) if code[:length] in atc)
    assert next(((row["ingredients"], row["form"]) for row in rows), None) == expected


def test_only_atc_groups_applied_to_a_surface_are_local(atc):
    surfaces = ("A01", "C05A", "D", "M02", "R01A", "R02", "R03A", "R03B", "S")
    for code, row in atc.items():
        assert row["form"] == ("local" if code.startswith(surfaces) else ""), row
