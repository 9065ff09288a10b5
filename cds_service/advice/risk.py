"""The card on the risk of delirium after an operation."""

from cds_service.advice.cards import Card, card
from cds_service.advice.situation import Prediction, Situation
from cds_service.advice.text import line, listed, percent, quoted, sentence
from cds_service.features.diagnoses import comorbidities
from cds_service.models.result import BANDS, DECISION, UNDETERMINED, Result, band_of

EXTENSION = "delirium-cds.assessment"
# A smaller contribution is not worth a clinician's glance.
_NOTABLE = 0.1
_MOST_REASONS = 5


def risk_card(situation: Situation) -> Card | None:
    if not _is_due(situation):
        return None
    bands = _bundle_bands(situation)
    bundle = situation.wording.bundles.bundle(bands, situation.factors, situation.moment)
    lead = situation.predictions[0] if situation.predictions else None
    summaries, top, small_print = (
        _with_model(situation, lead) if lead else _without_model(situation)
    )
    shown = card(
        "deliriumRisk",
        "warning" if situation.signing and bands & {"high", "very-high"} else "info",
        summaries,
        [
            *top,
            line("Drugs to review", situation.risky_drugs),
            *bundle.paragraphs,
            f"*{small_print}*",
        ],
        bundle.suggestions,
    )
    if lead:
        entry = lead.result.to_json()
        shown.extension = {EXTENSION: {key: value for key, value in entry.items() if value != ()}}
    return shown


def _is_due(situation: Situation) -> bool:
    operation, factors = situation.moment.operation, situation.factors
    if situation.signing and not (operation and operation.signing):
        return False
    if operation is None:
        return "hip_fracture" in factors
    if operation.kind and operation.kind.minor:
        return bool(factors.leading_to("card_for_minor_operation"))
    return bool(situation.predictions or factors.leading_to("card_for_operation"))


def _bundle_bands(situation: Situation) -> set[str]:
    bands = {prediction.result.band for prediction in situation.predictions} or {"medium"}
    leans_high = UNDETERMINED in bands and (
        "cognitive_impairment" in situation.factors
        or any(prediction.result.probability >= DECISION for prediction in situation.predictions)
    )
    return bands | {"high"} if leans_high or situation.factors.leading_to("high_bundle") else bands


def _with_model(situation: Situation, lead: Prediction) -> tuple[list[str], list[str], str]:
    result = lead.result
    grave = situation.factors.leading_to("high_bundle")
    questions = [situation.wording.question(name) for name in result.ask]
    noted = situation.factors.leading_to("high_bundle", "named_beside_model")
    reasons = list(dict.fromkeys([*noted, *_drivers(situation, result)]))
    top = [line("Why", reasons[: max(_MOST_REASONS, len(noted))])]
    if result.band == UNDETERMINED:
        summaries = _open_summaries(situation, result, grave, questions)
        top.insert(0, line("Find out, most useful first", questions))
    else:
        summaries = _settled_summaries(situation, result, grave, reasons)
        top.append(line("Not known", questions))
    if result.divided:
        why = situation.moment.before_operation["dementia"].why
        top.append(f"**Dementia is open:** {why}. The range covers both with and without it.")
    if missed := [reason for reason in grave if reason != situation.factors.get("dementia")]:
        estimate = f"The model's {_estimate(result)} does not allow for {listed(missed)}"
        top.append(f"{estimate}, so the true risk is likely to be higher.")
    spread = (
        "The range is what the unknown inputs leave open."
        if result.range[0] < result.range[1]
        else ""
    )
    about = f"{lead.model.name} model: {lead.model.outcome[:1].lower()}{lead.model.outcome[1:]}."
    return (
        summaries,
        top,
        " ".join(filter(None, [about, spread, *_notes(situation), *lead.cautions])),
    )


def _open_summaries(
    situation: Situation, result: Result, grave: list[str], questions: list[str]
) -> list[str]:
    span = percent(*result.range)
    ends = [f"; to narrow it, find out {listed(questions[:n])}" for n in (2, 1) if questions]
    ends = ends or ["; what would narrow it cannot be assessed"]
    if grave:
        leads = [f"High delirium risk: {listed(grave[:n])}. The model gives {span}" for n in (2, 1)]
    else:
        leads = [f"Delirium risk {span}{after}" for after in (_after(situation), "")]
    return [lead + end for lead in leads for end in ends]


def _settled_summaries(
    situation: Situation, result: Result, grave: list[str], reasons: list[str]
) -> list[str]:
    if grave and result.range[1] < DECISION:
        # The model cannot see that reason, so its small number must not be the headline.
        return _guideline_summaries(situation, "High", grave)
    bands = dict.fromkeys(band_of(end).replace("-", " ") for end in result.range)
    risk = f"{sentence(' to '.join(bands))} delirium risk"
    # Beside a low risk, its small drivers would mislead; what the model cannot see would not.
    link = ":"
    if result.band == BANDS[0]:
        link, reasons = "; but note", situation.factors.leading_to("named_beside_model")
    return [
        f"{risk}{after}, {_estimate(result)}" + (f"{link} {listed(reasons[:n])}" if reasons else "")
        for after in (_after(situation), "")
        for n in (2, 1)
    ]


def _without_model(situation: Situation) -> tuple[list[str], list[str], str]:
    operation, factors = situation.moment.operation, situation.factors
    grave = factors.leading_to("high_bundle")
    reasons = factors.leading_to("at_risk", "card_for_operation", "high_bundle")
    top = [line("Why", reasons)]
    if operation and operation.kind is None:
        name = quoted(operation.records[0].name) or "unnamed"
        top.append(f"**Confirm the operation:** “{name}” was not recognised.")
    whys = "; ".join(dict.fromkeys(situation.not_applied.values())) or "no model is active"
    summaries = _guideline_summaries(situation, "High" if grave else "Raised", grave or reasons)
    return summaries, top, f"No percentage is given: {whys}."


def _guideline_summaries(situation: Situation, level: str, reasons: list[str]) -> list[str]:
    afters = _after(situation), ""
    return [
        f"{level} delirium risk{after}: {listed(reasons[:n])}" for after in afters for n in (3, 1)
    ]


def _estimate(result: Result) -> str:
    span = percent(*result.range)
    if result.figure is None:
        return span
    figure = percent(result.figure)
    return f"about {figure}" if figure == span else f"about {figure} (range {span})"


def _after(situation: Situation) -> str:
    operation = situation.moment.operation
    # A fracture's risk is not that of the minor procedure that happens to be booked.
    if operation is None or (
        operation.kind and operation.kind.minor and "hip_fracture" in situation.factors
    ):
        return ""
    return f" after {operation.kind.name if operation.kind else 'the operation'}"


def _drivers(situation: Situation, result: Result) -> list[str]:
    moment, wording = situation.moment, situation.wording
    reasons = []
    for name, share in sorted(result.contributions.items(), key=lambda item: -item[1]):
        if share < _NOTABLE or (value := moment.model_input(name).value) is None:
            continue
        # The diseases say more than their score.
        diseases = comorbidities(moment.before_operation) if name == "multimorbidity" else []
        reasons += sorted({wording.reason(d.concept) for d in diseases}) or [
            wording.reason(name, value)
        ]
    return reasons


def _notes(situation: Situation) -> list[str]:
    bypass = situation.moment["bypass"]
    return ["Bypass was assumed from the kind of operation."] if "assumed" in bypass.note else []
