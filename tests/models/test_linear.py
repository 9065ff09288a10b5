import json
import math
import random

import pytest

from cds_service.errors import BadInput
from cds_service.features.inputs import Input
from cds_service.models.catalogue import installed_models
from cds_service.models.result import Result
from cds_service.models.spec import Spread
from cds_service.models.spread import distribution, variance
from tests.support.needs import ROOT

MODEL = installed_models(None)["surge-ahead"]
AUTHORS_PATIENT = {
    "surgery_minutes": 90,
    "age_months": 800,
    "creatinine_clearance": 60,
    "asa_class": 3,
    "moca_orientation": 6,
    "moca_memory": 3,
    "moca_fluency": 1,
    "medication_count": 8,
    "multimorbidity": 3,
    "frailty": None,
    "recent_fall": 1,
    "dementia": 0,
    "isolation": 0,
    "benzodiazepine": 0,
    "bypass": 0,
}


def score(*circumstances, **changes):
    values = AUTHORS_PATIENT | changes
    inputs = {name: v if isinstance(v, Input) else Input(v) for name, v in values.items()}
    return MODEL.score(inputs, circumstances)


def test_the_authors_test_patient():
    result = score()
    assert result.probability == pytest.approx(0.1071102, abs=1e-7)
    assert sum(result.contributions.values()) - 0.61 == pytest.approx(-1.0830974, abs=1e-7)
    assert result.ask == ("frailty",)


def test_with_nothing_unknown_the_range_is_a_point():
    result = score(frailty=5)
    assert result.range == (result.probability, result.probability)
    assert (result.ask, result.figure) == ((), result.probability)


def test_the_range_is_the_central_95_percent_of_independent_draws():
    unknown = "surgery_minutes", "asa_class", "moca_memory", "frailty", "recent_fall"
    rng = random.Random(1)
    terms = {v.name: distribution(v.unknown) for v in MODEL.spec.inputs if v.name in unknown}
    draws = sorted(
        score(**{name: rng.choices(*terms[name])[0] for name in unknown}).probability
        for _ in range(8000)
    )
    low, high = score(**dict.fromkeys(unknown)).range
    assert (low, high) == pytest.approx((draws[200], draws[7800]), rel=0.06)


def test_each_distribution_has_the_moments_that_the_file_states():
    spreads = [s for t in MODEL.spec.inputs for s in (t.unknown, *t.unknown_if.values())]
    by_moments = [s for s in spreads if isinstance(s, Spread) and not s.counts]
    assert len(by_moments) > 10
    for spread in by_moments:
        values, chances = distribution(spread)
        assert values @ chances == pytest.approx(spread.mean)
        assert math.sqrt(variance((values, chances))) == pytest.approx(spread.sd)


def test_unknown_dementia_covers_both_answers_and_is_asked_first():
    result = score(dementia=None, surgery_minutes=None)
    without, with_it = score(surgery_minutes=None), score(dementia=1, surgery_minutes=None)
    assert result.range == pytest.approx((without.range[0], with_it.range[1]))
    assert result.ask[0] == "dementia"


def test_unknown_dementia_gives_no_figure_even_when_the_band_is_settled():
    result = score(dementia=None, surgery_minutes=400)
    assert result.band == "very-high"
    assert result.figure is None


@pytest.mark.parametrize(
    ("name", "circumstances"),
    [
        (
            "moca_memory",
            [(), ["low_cognitive_total"], ["low_cognitive_total", "very_low_cognitive_total"]],
        ),
        ("surgery_minutes", [["short_operation"], (), ["long_operation"]]),
    ],
)
def test_circumstances_shift_the_range_but_not_the_probability(name, circumstances):
    results = [score(*these, **{name: None}) for these in circumstances]
    assert results[0].range[0] < results[1].range[0] < results[2].range[0]
    assert len({result.probability for result in results}) == 1


def test_a_partial_count_is_a_lower_bound():
    partial = score(frailty=3, medication_count=Input(None, at_least=12))
    assert partial.range[0] == pytest.approx(score(frailty=3, medication_count=12).probability)
    assert partial.probability == pytest.approx(partial.range[0])
    assert score(medication_count=Input(None, at_least=55)).range[0] > partial.range[1]


def test_cannot_assess_stays_in_the_range_but_is_not_asked():
    result = score(frailty=Input(None, declined=True))
    assert (result.ask, result.range) == ((), score().range)


@pytest.mark.parametrize(
    ("probability", "span", "band"),
    [
        (0.099, (0.099, 0.099), "low"),
        (0.10, (0.10, 0.10), "medium"),
        (0.20, (0.20, 0.20), "high"),
        (0.35, (0.35, 0.35), "very-high"),
        (0.15, (0.10, 0.20), "undetermined"),
        (0.15, (0.22, 0.30), "high"),
    ],
)
def test_bands(probability, span, band):
    assert Result("m", probability, span, (), {}, False).band == band


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model["scorer"].pop("intercept"), "intercept"),
        (lambda model: model.update(format=2), "format"),
        (lambda model: model["inputs"][0].update(name="dementa"), "did you mean 'dementia'"),
        (lambda model: model["inputs"][2]["unknown"].update(sd=0), "impossible distribution"),
    ],
)
def test_a_broken_model_file_is_named(tmp_path, change, message):
    model = json.loads((ROOT / "cds_service/models/surge-ahead.json").read_text())
    change(model)
    (tmp_path / "own.json").write_text(json.dumps(model))
    with pytest.raises(BadInput, match=f"own.json.*{message}"):
        installed_models(tmp_path)
