"""The page of a model, and what `models show` prints."""

import json
import re
from collections import Counter

import pytest
from click.testing import CliRunner
from msgspec.structs import replace
from playwright.sync_api import expect

from cds_service import config
from cds_service.cli import main
from cds_service.features.inputs import Input
from cds_service.hooks.service import Service
from cds_service.models import build
from cds_service.models.catalogue import installed_models
from cds_service.models.result import BANDS, band_of
from cds_service.models.spec import Attributes, Linear, Source, Term, Variable
from cds_service.terminology.actions import action_inputs
from cds_service.web.site import create_app
from tests.models.test_cohort import TABLE_2, cohort, published  # noqa: F401
from tests.support.axe import violations
from tests.support.models import daily_model, install, licensed_model, provenance, step_knee
from tests.web.harness import HOSTILE, stub

BARE = {
    "format": 1,
    "id": "bare",
    "recipe": "preop-logistic",
    "origin": "licensed",
    "name": "Bare",
    "version": "1",
    "outcome": "Delirium",
    "inputs": [{"name": "albumin", "default": 4, "unknown": {"counts": {"4": 1}}}],
    "scorer": {
        "type": "linear",
        "intercept": -1,
        "terms": [{"input": "albumin", "weight": -0.4321}],
    },
}
KEYS = Attributes.__struct_fields__
FILES = [
    BARE,
    BARE | {"id": "licensed", "private_weights": True},
    BARE
    | {
        "id": "local",
        "validations": [{"kind": "local", "data": "Our 2026", "patients": 1200, "events": 0}],
    },
    BARE
    | {
        "id": "odd",
        "name": 'Odd & "quoted"',
        "version": f"{HOSTILE}\x1b[2J",
        "source": dict.fromkeys(Source.__struct_fields__, HOSTILE) | {"url": "javascript:alert(1)"},
        "limits": [HOSTILE],
        "scorer": BARE["scorer"] | {"terms": [{"input": "albumin", "weight": 1e9}]},
        "validations": [{"kind": "external", "data": HOSTILE}],
        "attributes": {key: f"{HOSTILE} ({key})" for key in KEYS},
    },
]


def actions_model():
    name = next(iter(action_inputs()))
    scorer, fit = Linear(-1, (Term(name, 0.5),)), provenance(label_method="icd")
    return build.site_model("actions", [Variable(name, 0)], scorer, fit, threshold=0.2)


def licensed_with_crp(folder):
    return replace(licensed_model(folder), private_weights=False)


@pytest.fixture(scope="module")
def config_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    for number, model in enumerate(FILES):
        (folder / f"{number}.json").write_text(json.dumps(model))
    install(folder, actions_model(), licensed_with_crp(folder))
    install(folder, daily_model(), step_knee(label_method="icd", patients_with_outcome=40))
    (folder / "cds.toml").write_text('models_dir = "."')
    return folder / "cds.toml"


@pytest.fixture(scope="module")
def models(config_file):
    site = create_app(Service(config.load(config_file)))
    with stub(lambda _: site) as (url, _):
        yield f"{url}/models"


def attributes(page):
    return [text.strip() for text in page.locator("#attributes dd").all_inner_texts()]


def row(page, name):
    found = page.get_by_role("row").filter(has=page.get_by_role("rowheader", name=name))
    return [" ".join(text.split()) for text in found.first.locator("td").all_inner_texts()]


def test_the_built_in_model_says_what_is_known_and_what_is_not(page, models):
    page.goto(models)
    page.get_by_role("link", name="SURGE-Ahead").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("In use here")
    unknown = [number for number, text in enumerate(attributes(page), 1) if text == "Not known"]
    assert (len(attributes(page)), unknown) == (31, [24, 25, 26, 27, 28, 29, 31])
    assert row(page, "Test set")[:4] == ["176", "38", "0.81 (0.71–0.88)", "Not known"]
    expect(page.locator("#validation .notice")).to_contain_text("not known")


@pytest.mark.parametrize(
    ("title", "name", "change", "step"),
    [
        ("Dementia", "dementia", "yes instead of no", 1),
        ("Operating time", "surgery_minutes", "one hour longer", 60),
        ("Age", "age_months", "5 years older", 60),
        ("MoCA memory", "moca_memory", "one point higher", 1),
    ],
)
def test_a_weight_in_words_is_what_the_scorer_does(page, models, title, name, change, step):
    def odds(by):
        inputs = {key: Input(term[3] + by * (key == name)) for key, term in TABLE_2.items()}
        risk = installed_models(None)["surge-ahead"].score(inputs).probability
        return risk / (1 - risk)

    ratio = odds(step) / odds(0)
    page.goto(f"{models}/surge-ahead")
    assert row(page, title)[:3] == [change, f"{ratio / (4 + ratio):.0%}", f"× {ratio:.2f}"]


def test_the_figures_given_for_the_authors_file_are_its_own(cohort):  # noqa: F811
    said = installed_models(None)["surge-ahead"].spec.attributes
    bands = Counter(band_of(published(one)) for one in cohort)
    cases = Counter(band_of(published(one)) for one in cohort if one["delirium"])
    assert re.findall(r"\d+ of \d+", said.external_validity) == [
        f"{cases[band]} of {bands[band]}" for band in BANDS
    ]
    ages = [one["age_months"] / 12 for one in cohort]
    dementia = sum(one["dementia"] for one in cohort)
    assert (
        f"{min(ages):g} to {max(ages):g} years old (mean {sum(ages) / len(ages):.1f}); "
        f"{dementia:g} had dementia"
    ) in said.external_demographics


def test_a_file_without_attributes_gets_the_same_page(page, models):
    page.goto(f"{models}/bare")
    assert attributes(page) == ["Not known"] * 31
    expect(page.get_by_role("heading", level=1)).to_contain_text("not in use")
    for section in ("#limits", "#validation"):
        expect(page.locator(section)).to_contain_text("Not known")


def test_local_figures_fill_their_attribute(page, models):
    page.goto(f"{models}/local")
    assert attributes(page)[26] == "Our 2026: patients 1,200, with delirium 0."
    assert row(page, "Albumin")[0] == "1 g/dL higher"
    expect(page.locator("#validation .notice")).to_have_count(0)


def test_private_weights_are_left_out(page, models):
    telling = "0.4321", "0.65"
    assert all(text in page.request.get(f"{models}/local").text() for text in telling)
    licensed = page.request.get(f"{models}/licensed").text()
    assert "Albumin" in licensed
    assert not any(text in licensed for text in telling)


def test_the_text_of_a_model_file_stays_text(page, models):
    page.goto(models)
    page.get_by_role("link", name='Odd & "quoted"').click()
    expect(page.locator("#attributes")).to_be_visible()
    assert [re.search(r"\(([a-z_]+)\)", text)[1] for text in attributes(page)] == list(KEYS)
    assert all(HOSTILE in text for text in attributes(page))
    expect(page.locator("img, a[href^=javascript], a[href*='example.org']")).to_have_count(0)


def test_the_daily_page_gives_the_regulatory_caution_and_no_bands(page, models):
    page.goto(f"{models}/daily")
    main = page.get_by_role("main")
    expect(main.locator(".notice").first).to_contain_text("medical devices")
    expect(main).to_contain_text("flagged above 30%")
    expect(main).not_to_contain_text("Bands")
    assert row(page, "Heart rate")[0] == "0.67"
    expect(page.locator(".provenance")).to_contain_text("900, of whom 150 had the outcome")


def test_a_page_says_that_a_model_is_unfit_or_only_ranks(page, models):
    page.goto(f"{models}/knee")
    unfit, ranks = page.locator("main > .notice").all_inner_texts()
    assert "outcome: 40, where 100 are needed" in unfit and "only ranks" in ranks
    expect(page.locator(".glance")).not_to_contain_text("%")
    expect(page.locator(".provenance")).to_contain_text("From ICD codes")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("actions", ["never shown to a clinician", "at a score above 0.2"]),
        ("preop-logistic", ["Formula with CRP", "log(medication_count +1)", "square(bmi)"]),
        ("knee", ["Unfit for patient care", "splits in its 2 trees", "From ICD codes"]),
    ],
)
def test_the_page_and_the_command_agree(page, models, config_file, name, words):
    shown = CliRunner().invoke(main, ["models", "show", name, "--config", config_file]).stdout
    for text in (page.request.get(f"{models}/{name}").text(), " ".join(shown.split())):
        assert [it for it in words if it not in text] == []


def test_an_unknown_model_is_named_as_such(page, models):
    assert page.goto(f"{models}/hip").status == 404
    expect(page.get_by_role("main")).to_contain_text("No model with this id")


@pytest.mark.parametrize("path", ["", "/surge-ahead", "/bare", "/daily", "/knee"])
@pytest.mark.parametrize("width", [1280, 320])
def test_the_pages_are_accessible(page, models, path, width):
    page.set_viewport_size({"width": width, "height": 900})
    page.goto(models + path)
    for summary in page.locator("summary").all():
        summary.click()
    assert violations(page) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_command_prints_the_attributes_as_text(config_file):
    def show(name):
        return CliRunner().invoke(main, ["models", "show", name, "--config", config_file]).stdout

    numbered = re.findall(r"^  (\d+)\. ", show("surge-ahead"), re.MULTILINE)
    assert numbered == [str(number) for number in range(1, 32)]
    assert show("bare").count(": Not known") == 31
    assert "?[2J" in show("odd")
