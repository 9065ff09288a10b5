"""The card on the risk of delirium after an operation."""

from cds_service.advice.cards import Card, card
from cds_service.advice.scores import (
    ONLY_RANKS,
    drivers,
    estimate,
    other_models,
    rank_line,
    second_opinion,
    singles_out,
)
from cds_service.advice.situation import Prediction, Situation
from cds_service.advice.text import line, listed, percent, place, quoted, sentence
from cds_service.models.result import BANDS, DECISION, UNDETERMINED, Ranking, Result, band_of
from cds_service.models.spread import EITHER

EXTENSION = "delirium-cds.assessment"
DENIED = "In the chart, but left out because a clinician answered no"
_MOST_REASONS = 5
# The summaries to choose from, the first paragraphs, and the small print.
Words = tuple[list[str], list[str], str]


def risk_card(situation: Situation) -> Card | None:
    if not _is_due(situation):
        return None
    bands = bundle_bands(situation)
    bundle = situation.wording.bundles.bundle(bands, situation.factors, situation.moment)
    lead = situation.predictions[0] if situation.predictions else None
    if lead is None:
        summaries, top, small_print = _without_model(situation)
    elif isinstance(lead.result, Ranking):
        summaries, top, small_print = _with_ranking(situation, lead, lead.result)
    else:
        summaries, top, small_print = _with_model(situation, lead, lead.result)
    shown = card(
        "deliriumRisk",
        "warning" if situation.signing and bands & {"high", "very-high"} else "info",
        summaries,
        [
            *top,
            line(DENIED, situation.denied),
            *other_models(situation),
            line("Drugs to review", situation.risky_drugs),
            *bundle.paragraphs,
            f"*{small_print}*",
        ],
        bundle.suggestions,
    )
    if lead:
        entry = lead.result.to_json().items()
        shown.extension = {EXTENSION: {k: v for k, v in entry if v is not None and v != ()}}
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


def bundle_bands(situation: Situation) -> set[str]:
    bands = {prediction.level for prediction in situation.predictions} or {"medium"}
    leans_high = UNDETERMINED in bands and (
        "cognitive_impairment" in situation.factors
        or any(result.probability >= DECISION for result in situation.estimates)
    )
    return bands | {"high"} if leans_high or situation.factors.leading_to("high_bundle") else bands


def _with_model(situation: Situation, lead: Prediction, result: Result) -> Words:
    grave = situation.factors.leading_to("high_bundle")
    questions = [situation.wording.question(name) for name in result.ask]
    noted = situation.factors.leading_to("high_bundle", "named_beside_model")
    reasons = list(dict.fromkeys([*noted, *drivers(situation, result)]))
    top = [line("Why", reasons[: max(_MOST_REASONS, len(noted))])]
    if result.band == UNDETERMINED:
        summaries = _open_summaries(situation, result, grave, questions)
        top.insert(0, line("Find out, most useful first", questions))
    else:
        summaries = _settled_summaries(situation, result, grave, reasons)
        top.append(line("Not known", questions))
    if not grave and (buts := second_opinion(situation)):
        # The lead's band would understate what the bundle is for.
        summaries = _contested(situation, f", {estimate(result)}", buts)
    if result.divided:
        top += _open_inputs(situation, result)
    if grave and (missed := situation.unseen):
        blind = f"The model's {estimate(result)} does not allow for {listed(missed)}"
        top.append(f"{blind}, so the true risk is likely to be higher.")
    spread = (
        "The range is what the unknown inputs leave open."
        if result.range[0] < result.range[1]
        else ""
    )
    return summaries, top, _small_print(lead, spread, *_notes(situation, lead))


def _with_ranking(situation: Situation, lead: Prediction, ranking: Ranking) -> Words:
    """The card without a model, and a high rank on it. A low rank takes nothing away."""
    factors, high = situation.factors, singles_out(ranking)
    reasons = factors.leading_to("high_bundle", "at_risk", "card_for_operation")
    if grave := factors.leading_to("high_bundle"):
        summaries = _guideline_summaries(situation, "High", grave)
    elif buts := second_opinion(situation):
        summaries = _contested(situation, " is only ranked", buts)
    elif high:
        ranked = f"ranks {place(ranking.rank)} of this site's patients"
        summaries = [f"Delirium risk{after} {ranked}" for after in (_after(situation), "")]
    elif reasons:
        summaries = _guideline_summaries(situation, "Raised", reasons)
    else:
        summaries = [f"Delirium prevention is advised{after}" for after in (_after(situation), "")]
    top = [
        line("Why", [*reasons, *(drivers(situation, ranking)[:_MOST_REASONS] if high else ())]),
        rank_line(ranking),
        line("Not known", [situation.wording.question(name) for name in ranking.ask]),
    ]
    why = f"No percentage is given: {ONLY_RANKS}."
    return summaries, top, _small_print(lead, why, *_notes(situation, lead))


def _small_print(lead: Prediction, *notes: str) -> str:
    about = f"{lead.model.name} model: {lead.model.outcome[:1].lower()}{lead.model.outcome[1:]}."
    return " ".join(filter(None, [about, *notes, *lead.cautions]))


def _contested(situation: Situation, by_lead: str, buts: list[str]) -> list[str]:
    afters = _after(situation), ""
    return [f"Delirium risk{after}{by_lead}; but {but}" for but in buts for after in afters]


def _open_inputs(situation: Situation, result: Result) -> list[str]:
    inputs = {name: situation.moment.model_input(name) for name in result.contributions}
    return [
        f"**{sentence(name.replace('_', ' '))} is open:** {given.why}. "
        "The range covers both with and without it."
        for name, given in inputs.items()
        if name in EITHER and given.value is None
    ]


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
        f"{risk}{after}, {estimate(result)}" + (f"{link} {listed(reasons[:n])}" if reasons else "")
        for after in (_after(situation), "")
        for n in (2, 1)
    ]


def _without_model(situation: Situation) -> Words:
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


def _after(situation: Situation) -> str:
    operation = situation.moment.operation
    # A fracture's risk is not that of the minor procedure that happens to be booked.
    if operation is None or (
        operation.kind and operation.kind.minor and "hip_fracture" in situation.factors
    ):
        return ""
    return f" after {operation.kind.name if operation.kind else 'the operation'}"


def _notes(situation: Situation, lead: Prediction) -> list[str]:
    inputs, notes = lead.result.contributions, []
    if "bypass" in inputs and "assumed" in situation.moment["bypass"].note:
        notes.append("Bypass was assumed from the kind of operation.")
    if "fall_risk" in inputs:
        notes.append("The fall-risk cut-off is this service's own.")
    return notes
