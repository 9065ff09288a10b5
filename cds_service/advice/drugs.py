"""The cards on drugs being signed."""

from cds_service.advice.cards import Action, Card, Suggestion, card
from cds_service.advice.removal import may_remove
from cds_service.advice.situation import DrugRule, Situation
from cds_service.advice.text import line, listed, quoted, sentence
from cds_service.chart.drugs import Drug
from cds_service.features.drugs import current_of_class, is_intraoperative
from cds_service.features.moment import Moment

_PARKINSONISM = {"lewy_body": "Lewy body dementia", "parkinson_disease": "Parkinson's disease"}


def drug_card(situation: Situation) -> Card | None:
    drafts = _drafts(situation)
    triggers = _triggers(drafts)
    reasons = situation.factors.leading_to("at_risk") if triggers else []
    if not reasons:
        return None
    removable = [
        drug for drug, rule in drafts if drug in triggers and may_remove(situation, drug, rule)
    ]
    suggestions = [_removal(drug) for drug in removable]
    if len(removable) < len(triggers):
        suggestions += _review(situation)
    names = sorted({" + ".join(_culprits(situation, drug)) for drug in triggers})
    subjects = sentence(listed(names)), f"{len(names)} of these drugs"
    return card(
        "deliriumDrug",
        "warning",
        [
            f"{who} can cause delirium; this patient is at risk: {listed(reasons[:n])}"
            for who in subjects
            for n in (2, 1)
        ],
        [
            "\n".join(
                dict.fromkeys(
                    _advice(situation, drug, rule, drug in removable) for drug, rule in drafts
                )
            ),
            line("Already on the drug list", situation.risky_drugs),
            "*AGS Beers criteria 2023; NICE CG103.*",
        ],
        suggestions,
    )


def culprits(situation: Situation) -> list[str]:
    """The ingredients that the drug card is about."""
    return sorted({i for drug in _triggers(_drafts(situation)) for i in _culprits(situation, drug)})


def _drafts(situation: Situation) -> list[tuple[Drug, DrugRule]]:
    return [
        (drug, rule)
        for drug in situation.moment.chart.signed_drugs
        if (rule := situation.wording.rule_for(drug.product.classes))
    ]


def _triggers(drafts: list[tuple[Drug, DrugRule]]) -> list[Drug]:
    return [drug for drug, rule in drafts if rule.triggers_card and not is_intraoperative(drug)]


def parkinsonism_card(situation: Situation) -> Card | None:
    moment = situation.moment
    blockers = [
        drug for drug in moment.chart.signed_drugs if "dopamine_blocker" in drug.product.classes
    ]
    if not blockers or not (diagnosis := _parkinsonism(moment)):
        return None
    classes_of = situation.wording.drugs.classes_of
    names = sorted(
        {i for d in blockers for i in d.product.ingredients if "dopamine_blocker" in classes_of(i)}
    )
    subjects = sentence(listed(names)), "These dopamine blockers"
    return card(
        "deliriumParkinsonism",
        "critical",
        [f"{who} can severely worsen parkinsonism; this patient {diagnosis}" for who in subjects],
        [
            line("Being signed", map(_name, blockers)),
            "Blocking dopamine can cause severe rigidity, falls and trouble swallowing.",
            "**Instead:** for nausea, consider ondansetron. If an antipsychotic is needed, ask a "
            "specialist about quetiapine, clozapine or pimavanserin. Do not stop a regular "
            "antipsychotic or a Parkinson's drug abruptly.",
            "*AGS Beers criteria 2023; ESAIC 2024.*",
        ],
        _review(situation),
    )


def _parkinsonism(moment: Moment) -> str:
    """The diagnosis in words. An unconfirmed or disputed one is reason enough to warn."""
    parkinsonism = moment["parkinsonism"]
    if found := sorted(
        (d.provisional or d.ended <= moment.at, d.concept) for d in moment.diagnoses(*_PARKINSONISM)
    ):
        doubtful, concept = found[0]
        doubtful = doubtful or parkinsonism.value is False
        return f"{'may have' if doubtful else 'has'} {_PARKINSONISM[concept]}"
    if current_of_class(moment, "levodopa"):
        return "takes levodopa"
    return "has parkinsonism" if parkinsonism.value else ""


def _advice(situation: Situation, drug: Drug, rule: DrugRule, is_new: bool) -> str:
    moment = situation.moment
    if "dopamine_blocker" in drug.product.classes and _parkinsonism(moment):
        advice = "Avoid it: see the warning on parkinsonism."
    elif rule.if_regular and current_of_class(moment, rule.drug_class):
        advice = rule.if_regular
    else:
        # A home drug that is reordered looks like a new start, so the warning on stopping stays.
        advice = rule.if_new if is_new else f"{rule.if_new} {rule.if_regular}"
    return f"- **{_name(drug)}** ({rule.name}). {advice}".rstrip()


def _removal(drug: Drug) -> Suggestion:
    label = f"Remove the draft order for {drug.product.identity}"
    text = f"{label}: the drug list shows nothing of its kind in the past 90 days."
    return Suggestion(label, (Action("delete", text, resource_id=drug.source),))


def _review(situation: Situation) -> list[Suggestion]:
    return situation.wording.bundles.offer("drug_review", situation.factors, situation.moment)


def _culprits(situation: Situation, drug: Drug) -> list[str]:
    """Of a combination, the ingredient to blame; not the painkiller beside it."""
    rules = situation.wording.rules_of_parts(drug.product)
    return sorted(i for i, rule in rules.items() if rule and rule.triggers_card)


def _name(drug: Drug) -> str:
    return quoted(drug.name) or drug.product.identity
