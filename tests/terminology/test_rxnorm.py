"""Importing a small RxNorm release that is written here in NLM's format."""

import zipfile

import pytest
from click.testing import CliRunner

from cds_service.assess import Assessor
from cds_service.cli import main
from cds_service.config import Config
from cds_service.errors import BadInput
from cds_service.terminology.rxnorm import import_release
from cds_service.terminology.tables import Tables
from tests.support.assessing import value
from tests.support.charts import RXNORM, drug

# Code, term type, name, then what the concept is to others. The codes are RxNorm's, except those
# from 90000000 on, which stand in for concepts that our reference data lack.
CONCEPTS = """
90000001|DF|Oral Tablet
90000002|DF|Ophthalmic Solution
90000003|DF|Nasal Spray
90000004|DF|Topical Gel
90000005|DF|Transdermal System
90000006|DF|Rectal Suppository
90000007|DF|Topical Cream
90000008|DF|Prefilled Applicator
6470|IN|lorazepam
316169|SCDC|lorazepam 1 MG|has_ingredient 6470
90000010|SCDG|lorazepam Pill|has_ingredient 6470
372647|SCDF|lorazepam Oral Tablet|has_ingredient 6470|has_dose_form 90000001|isa 90000010
197901|SCD|lorazepam 1 MG Oral Tablet|consists_of 316169|isa 372647|has_dose_form 90000001
202479|BN|Ativan|tradename_of 6470
90000011|SBDC|lorazepam 1 MG [Ativan]|tradename_of 316169|has_ingredient 202479
90000012|SBDG|Ativan Pill|tradename_of 90000010|has_ingredient 202479
90000013|SBDF|lorazepam Oral Tablet [Ativan]|tradename_of 372647|has_ingredient 202479
    |has_dose_form 90000001|isa 90000012
104719|SBD|lorazepam 1 MG Oral Tablet [Ativan]|tradename_of 197901|consists_of 316169
    |consists_of 90000011|isa 90000013|has_ingredient 202479|has_dose_form 90000001
161|IN|acetaminophen
7804|IN|oxycodone
82063|PIN|oxycodone hydrochloride|form_of 7804
90000020|MIN|acetaminophen / oxycodone|has_part 161|has_part 7804
90000021|SCDC|acetaminophen 325 MG|has_ingredient 161
1014614|SCDC|oxycodone hydrochloride 5 MG|has_ingredient 7804|has_precise_ingredient 82063
313782|SCD|acetaminophen 325 MG Oral Tablet|consists_of 90000021|has_dose_form 90000001
1049221|SCD|acetaminophen 325 MG / oxycodone hydrochloride 5 MG Oral Tablet|consists_of 90000021
    |consists_of 1014614|has_ingredients 90000020|has_dose_form 90000001
42844|BN|Percocet|tradename_of 161|tradename_of 7804|has_precise_ingredient 82063
1049640|SBD|acetaminophen 325 MG / oxycodone hydrochloride 5 MG Oral Tablet [Percocet]
    |tradename_of 1049221|has_ingredient 42844|has_dose_form 90000001
90000022|SCDG|oxycodone Pill|has_ingredient 7804
90000023|SCDF|oxycodone Oral Tablet|has_ingredient 7804|has_dose_form 90000001|isa 90000022
90000024|SCDGP|oxycodone hydrochloride Pill|form_of 90000022
90000025|SCDFP|oxycodone hydrochloride Oral Tablet|form_of 90000023|has_boss 82063|isa 90000024
90000026|SBDF|oxycodone Oral Tablet [Roxicodone]|tradename_of 90000023|has_dose_form 90000001
90000027|SBDFP|oxycodone hydrochloride Oral Tablet [Roxicodone]|form_of 90000026
    |tradename_of 90000025
11636|IN|drospirenone
748794|IN|inert ingredients
90000030|SCDC|drospirenone 4 MG|has_ingredient 11636
748795|SCDC|inert ingredients 1 MG|has_ingredient 748794
90000031|SCD|drospirenone 4 MG Oral Tablet|consists_of 90000030|has_dose_form 90000001
748797|SCD|inert ingredients 1 MG Oral Tablet|consists_of 748795|has_dose_form 90000001
2171001|GPCK|{24 (drospirenone 4 MG Oral Tablet) / 4 (inert ingredients 1 MG Oral Tablet) } Pack
    |contains 90000031|contains 748797
2171002|BPCK|{24 (drospirenone 4 MG Oral Tablet) / 4 (inert ingredients 1 MG Oral Tablet) } Pack \
[Slynd]|tradename_of 2171001|contains 90000031|contains 748797
24192|IN|enrofloxacin
9793|IN|silver sulfadiazine
90000040|SCDC|enrofloxacin 5 MG/ML|has_ingredient 24192
90000041|SCDC|silver sulfadiazine 10 MG/ML|has_ingredient 9793
90000042|SCDC|enrofloxacin 100 MG/ML|has_ingredient 24192
90000043|BN|Enropro|tradename_of 24192|tradename_of 9793
2698560|SBD|enrofloxacin 5 MG/ML / silver sulfadiazine 10 MG/ML Otic Solution [Enropro]
    |consists_of 90000040|consists_of 90000041|has_ingredient 90000043
2707573|SBD|enrofloxacin 100 MG/ML Injectable Solution [Enropro]|consists_of 90000042
    |has_ingredient 90000043
1223|IN|atropine
370964|SCDF|atropine Ophthalmic Solution|has_ingredient 1223|has_dose_form 90000002
6960|IN|midazolam
2173493|SCDF|midazolam Nasal Spray|has_ingredient 6960|has_dose_form 90000003
32675|IN|oxybutynin
831885|SCDF|oxybutynin Topical Gel|has_ingredient 32675|has_dose_form 90000004
9601|IN|scopolamine
90000050|SCDG|scopolamine Topical Product|has_ingredient 9601
1806049|SCDF|scopolamine Transdermal System|has_ingredient 9601|has_dose_form 90000005|isa 90000050
5492|IN|hydrocortisone
34347|IN|pramoxine
376243|SCDF|hydrocortisone / pramoxine Rectal Suppository|has_ingredient 5492|has_ingredient 34347
    |has_dose_form 90000006
6069|IN|ivermectin
1598067|SCDF|ivermectin Topical Cream|has_ingredient 6069|has_dose_form 90000007
2418|IN|cholecalciferol
371481|SCDF|cholecalciferol Oral Tablet|has_ingredient 2418|has_dose_form 90000001
54620|IN|phenobarbital quinidine
"""
NDCS = [("197901", "00591024101"), ("197901", "00591024105"), ("1049221", "00054055125")]
INVERSE = {
    "consists_of": "constitutes",
    "contains": "contained_in",
    "form_of": "has_form",
    "isa": "inverse_isa",
    "tradename_of": "has_tradename",
}


def files(more="", ndcs=NDCS):
    """The text of each file. Rows of other sources say things that must not be believed."""
    atoms = ["90009999|ENG||||||1||||MTHSPL|IN|X|RXNORM||N||"]
    relations = ["6470||CUI|RO|90000021||CUI|has_ingredient|1||MMSL|RXNORM|||N||"]
    attributes = ["313782|||1|AUI|X|||NDC|NDDF|00591024110|N||"]
    for line in filter(None, (CONCEPTS + more).replace("\n    ", "").splitlines()):
        code, kind, name, *links = line.split("|")
        for term_type, text in (("SY", "a synonym"), (kind, name), ("TMSY", name.upper())):
            atoms.append(f"{code}|ENG||||||1|1|{code}||RXNORM|{term_type}|{code}|{text}||N|4096|")
        for relation, other in map(str.split, links):
            inverse = INVERSE.get(relation, relation.removeprefix("has_") + "_of")
            relations.append(f"{other}||CUI|RO|{code}||CUI|{relation}|1||RXNORM|||||4096|")
            relations.append(f"{code}||CUI|RO|{other}||CUI|{inverse}|1||RXNORM|||||4096|")
    attributes += [f"{code}|||1|AUI|{code}|||NDC|RXNORM|{ndc}|N|4096|" for code, ndc in ndcs]
    lines = {"RXNCONSO.RRF": atoms, "RXNREL.RRF": relations, "RXNSAT.RRF": attributes}
    return {name: "\n".join(rows) + "\n" for name, rows in lines.items()}


def write(folder, texts):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def zipped(folder):
    path = folder.with_suffix(".zip")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(folder.rglob("*")):
            archive.write(file, file.relative_to(folder))
    return path


def imported(release, system="rxnorm"):
    return {row[1]: row[2:4] for row in import_release(release, Tables()) if row[0] == system}


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return import_release(write(tmp_path_factory.mktemp("rrf"), files()), Tables())


@pytest.fixture(scope="module")
def drugs(rows):
    return {code: (both, form) for system, code, both, form, _ in rows if system == "rxnorm"}


@pytest.mark.parametrize(
    ("code", "ingredients", "form"),
    [
        pytest.param("6470", "lorazepam", "", id="IN"),
        pytest.param("82063", "oxycodone", "", id="PIN"),
        pytest.param("90000020", "acetaminophen + oxycodone", "", id="MIN"),
        pytest.param("202479", "lorazepam", "", id="BN"),
        pytest.param("316169", "lorazepam", "", id="SCDC"),
        pytest.param("372647", "lorazepam", "oral", id="SCDF"),
        pytest.param("90000010", "lorazepam", "oral", id="SCDG"),
        pytest.param("197901", "lorazepam", "oral", id="SCD"),
        pytest.param("90000011", "lorazepam", "", id="SBDC"),
        pytest.param("90000013", "lorazepam", "oral", id="SBDF"),
        pytest.param("90000012", "lorazepam", "oral", id="SBDG"),
        pytest.param("104719", "lorazepam", "oral", id="SBD"),
        pytest.param("90000025", "oxycodone", "oral", id="SCDFP"),
        pytest.param("90000024", "oxycodone", "oral", id="SCDGP"),
        pytest.param("90000027", "oxycodone", "oral", id="SBDFP"),
        pytest.param("2171001", "drospirenone", "oral", id="GPCK with placebos"),
        pytest.param("2171002", "drospirenone", "oral", id="BPCK with placebos"),
        pytest.param("1049221", "acetaminophen + oxycodone", "oral", id="combination"),
        pytest.param("1049640", "acetaminophen + oxycodone", "oral", id="branded combination"),
        pytest.param("42844", "acetaminophen + oxycodone", "", id="brand of a combination"),
        pytest.param("313782", "acetaminophen", "oral", id="also in a combination"),
        pytest.param("90000043", "enrofloxacin", "", id="brand of different products"),
        pytest.param("2707573", "enrofloxacin", "", id="sibling of a combination"),
        pytest.param("370964", "atropine", "local", id="eye drops"),
        pytest.param("1598067", "ivermectin", "local", id="cream"),
        pytest.param("376243", "hydrocortisone + pramoxine", "local", id="rectal steroid"),
        pytest.param("90000050", "scopolamine", "systemic", id="group of patches"),
        pytest.param("371481", "vitamin d", "oral", id="our key"),
        pytest.param("54620", "phenobarbital + quinidine", "", id="our key of two"),
    ],
)
def test_ingredients_and_form(drugs, code, ingredients, form):
    assert drugs[code] == (ingredients, form)


def test_rows_are_sorted_and_bear_rxnorms_own_name(rows):
    assert rows == sorted(set(rows))
    assert ("rxnorm", "197901", "lorazepam", "oral", "lorazepam 1 MG Oral Tablet") in rows


def test_an_imported_release_is_used_through_the_configuration(tmp_path):
    more = "90000501|IN|fictamab\n90000502|SCDC|fictamab 5 MG|has_ingredient 90000501\n"
    release, table = write(tmp_path / "rrf", files(more)), tmp_path / "rxnorm.csv"
    result = CliRunner().invoke(main, ["mappings", "import", str(release), "--out", str(table)])
    assert result.exit_code == 0
    records = drug((RXNORM, "90000501")), drug((RXNORM, "90000502"))
    assert value("medication_count", *records) == 2
    assert value("medication_count", *records, assessor=Assessor(Config(rxnorm=str(table)))) == 1


def test_dose_forms_and_other_sources_get_no_row(drugs):
    assert {"90000001", "90009999"} & drugs.keys() == set()


@pytest.mark.parametrize(
    ("ingredient", "dose_form", "form"),
    [
        pytest.param("6470", "90000003", "systemic", id="nasal benzodiazepine"),
        pytest.param("7804", "90000004", "systemic", id="opioid gel"),
        pytest.param("32675", "90000004", "systemic", id="gel that our table calls systemic"),
        pytest.param("6069", "90000004", "local", id="other gel"),
        pytest.param("6069", "90000006", "systemic", id="suppository"),
        pytest.param("6069", "90000008", "", id="no route"),
    ],
)
def test_form_of_a_product_that_we_do_not_ship(tmp_path, ingredient, dose_form, form):
    more = f"90000100|SCDF|new|has_ingredient {ingredient}|has_dose_form {dose_form}"
    assert imported(write(tmp_path, files(more)))["90000100"][1] == form


def test_a_pack_of_tablets_and_cream_is_not_local(tmp_path):
    more = "90000100|SCD|cream|isa 1598067|has_dose_form 90000007\n"
    more += "90000101|GPCK|kit|contains 197901|contains 90000100"
    assert imported(write(tmp_path, files(more)))["90000101"] == ("ivermectin + lorazepam", "oral")


@pytest.mark.parametrize(
    "more",
    [
        "90000100|BN|reused\n90000101|SBD|a|tradename_of 197901|has_ingredient 90000100\n"
        "90000102|SBD|b|tradename_of 313782|has_ingredient 90000100",
        "90000100|BN|no products|tradename_of 161|tradename_of 6470",
        "90000100|SCD|no relations",
        "90000101|SCDC|unlinked\n90000100|SCD|half known|consists_of 316169|consists_of 90000101",
    ],
    ids=["nothing in common", "no products", "no relations", "half known"],
)
def test_a_concept_with_unsure_ingredients_is_left_out(tmp_path, more):
    assert "90000100" not in imported(write(tmp_path, files(more)))


def test_obsolete_concepts_are_read(tmp_path, rows):
    texts = {name: text.replace("|N|4096|", "|O||") for name, text in files().items()}
    assert import_release(write(tmp_path, texts), Tables()) == rows


def test_an_unlisted_ingredient_takes_its_name_in_lower_case(tmp_path):
    more = "90000100|IN|Ginseng Root\n90000101|PIN|ginseng root extract|form_of 90000100"
    assert imported(write(tmp_path, files(more)))["90000101"] == ("ginseng root", "")


def test_each_ndc_product_gets_one_row(rows):
    assert [row[1:4] for row in rows if row[0] == "ndc"] == [
        ("00054-0551", "acetaminophen + oxycodone", "oral"),
        ("00591-0241", "lorazepam", "oral"),
    ]


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        pytest.param("104719", ("lorazepam", "oral"), id="same drug"),
        pytest.param("316169", ("lorazepam", ""), id="other form"),
        pytest.param("313782", None, id="other drug"),
        pytest.param("90009999", None, id="unknown drug"),
    ],
)
def test_an_ndc_product_with_two_concepts(tmp_path, other, expected):
    release = write(tmp_path, files(ndcs=[*NDCS, (other, "00591024199")]))
    assert imported(release, "ndc").get("00591-0241") == expected


def test_attributes_are_optional(tmp_path, rows):
    (write(tmp_path, files()) / "RXNSAT.RRF").unlink()
    assert import_release(tmp_path, Tables()) == [row for row in rows if row[0] == "rxnorm"]


@pytest.mark.parametrize("pack", [zipped, lambda folder: folder], ids=["zip", "folder"])
@pytest.mark.parametrize("inside", ["", "rrf", "RxNorm_full/RRF"])
def test_every_layout_gives_the_same_rows(tmp_path, rows, pack, inside):
    folder = write(tmp_path / "release" / inside, files())
    write(folder.parent / "prescribe" / "rrf" if inside else folder / "old", files(ndcs=[]))
    assert import_release(pack(tmp_path / "release"), Tables()) == rows


def test_files_as_windows_saves_them(tmp_path, rows):
    texts = {
        name.lower(): "\ufeff" + "\r\n".join(reversed(text.splitlines())) + "\r\n\r\n"
        for name, text in files().items()
    }
    assert import_release(write(tmp_path, texts), Tables()) == rows


@pytest.mark.parametrize("pack", [zipped, lambda folder: folder], ids=["zip", "folder"])
@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("RXNCONSO.RRF", None, "holds no RXNCONSO.RRF"),
        ("RXNREL.RRF", None, "no RXNREL.RRF beside"),
        ("RXNCONSO.RRF", lambda text: "", "RXNCONSO.RRF: holds no ingredient"),
        ("RXNREL.RRF", lambda text: "", "RXNREL.RRF: links no product"),
        ("RXNCONSO.RRF", lambda text: "1|RXNORM|IN|\n" + text, "line 1: 3 columns instead of 18"),
        ("RXNREL.RRF", lambda text: text[:-30], r"RXNREL.RRF, line \d+: .* cut off"),
        ("RXNSAT.RRF", lambda text: text[:-3], "RXNSAT.RRF, line 4: 12 columns instead of 13"),
        ("RXNCONSO.RRF", lambda text: text.encode("utf-16"), r"RXNCONSO.RRF, line \d+: "),
        ("RXNCONSO.RRF", lambda text: text.replace("Ativan", "Ä").encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_broken_release_is_refused(tmp_path, pack, name, change, message):
    texts = files()
    text = texts.pop(name)
    release = pack(write(tmp_path / "release", texts | ({name: change(text)} if change else {})))
    with pytest.raises(BadInput, match=message) as error:
        import_release(release, Tables())
    assert str(error.value).startswith(str(release))


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-200], lambda data: data[:200] + bytes(50) + data[250:], lambda _: b"<p>"],
    ids=["cut off", "damaged", "a web page"],
)
def test_a_broken_zip_is_refused(tmp_path, damage):
    release = zipped(write(tmp_path / "release", files()))
    release.write_bytes(damage(release.read_bytes()))
    with pytest.raises(BadInput, match=r"release\.zip.*: not a zip file, or .* cut off"):
        import_release(release, Tables())


def test_a_zip_that_python_cannot_unpack_is_refused(tmp_path):
    release = tmp_path / "release.zip"
    with zipfile.ZipFile(release, "w") as archive:
        for name, text in files().items():
            archive.writestr(name, text)
            # Deflate64, which Windows uses for large files.
            archive.getinfo(name).compress_type = 9
    with pytest.raises(BadInput, match=r"RXNCONSO\.RRF: .*unpack the zip"):
        import_release(release, Tables())


def test_a_missing_release_is_refused(tmp_path):
    with pytest.raises(BadInput, match=r"none\.zip: No such file"):
        import_release(tmp_path / "none.zip", Tables())


def test_a_folder_of_releases_is_refused(tmp_path):
    write(tmp_path / "2024" / "rrf", files())
    write(tmp_path / "2025" / "rrf", files())
    with pytest.raises(BadInput, match=r"several releases \(2024/rrf, 2025/rrf\)"):
        import_release(tmp_path, Tables())
