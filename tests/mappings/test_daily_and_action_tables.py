from collections import Counter

from cds_service.features.daily import daily_inputs
from cds_service.terminology.actions import action_inputs
from cds_service.terminology.doses import daily_drugs
from cds_service.terminology.tables import Tables
from tests.support.assessing import default_assessor

TABLES = Tables()


def concepts(table):
    return {concept for (concept,) in TABLES.rows(table, "concept")} - {"panel", "none"}


def test_each_daily_measure_can_be_found_and_read_in_its_own_unit():
    daily = default_assessor().terms.daily
    assert concepts("daily-codes") | concepts("daily-names") <= concepts("daily-measures")
    ways = ("daily-codes", "daily-names", "observation-codes", "observation-names")
    assert concepts("daily-measures") <= set().union(*map(concepts, ways))
    for measure in daily.measures.values():
        if measure.scale == "measured":
            assert daily.values.factor(measure.concept, measure.unit) == (1, 0), measure


def test_each_daily_drug_is_known_and_has_a_unit_that_converts():
    drugs = daily_drugs(TABLES)
    assert drugs.keys() <= default_assessor().terms.drugs.concepts | {"feed"}
    assert {d.unit for d in drugs.values()} - {""} == {
        u for (u,) in TABLES.rows("dose-units", "unit")
    }


def test_no_two_inputs_share_a_label():
    labels = [one.label for one in daily_inputs().values()]
    assert len(set(labels)) == len(labels)


def test_the_actions_are_the_papers_thirty():
    actions, terms = action_inputs().values(), default_assessor().terms
    kinds = {
        kind: {a.concept for a in actions if a.kind == kind}
        for kind in ("keyword", "order", "drug")
    }
    assert Counter((a.kind, a.source) for a in actions) == {
        **{("keyword", "paper"): 8, ("order", "paper"): 9, ("order", "project"): 9},
        **{("drug", "paper"): 3, ("drug", "project"): 1},
    }
    assert concepts("note-keywords") == kinds["keyword"]
    assert concepts("action-codes") <= concepts("action-names") == kinds["order"]
    assert kinds["drug"].union(*(a.unless for a in actions)) <= terms.drugs.concepts
    assert set().union(*(a.results for a in actions)) <= terms.daily.measures.keys()
