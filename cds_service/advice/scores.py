"""The models' results in words, as the card and the app both give them."""

from operator import itemgetter

from cds_service.advice.situation import Prediction, Situation
from cds_service.advice.text import line, listed, percent, place
from cds_service.features.diagnoses import comorbidities
from cds_service.models.result import UNDETERMINED, Ranking, Result

ONLY_RANKS = "the model was fitted on labels that miss delirium, so it only ranks patients"
# A smaller contribution is not worth a clinician's glance.
_NOTABLE = 0.1
_COUNTS = "medication_count", "multimorbidity", "oral_drug_count", "sedative_count"


def estimate(result: Result) -> str:
    span = percent(*result.range)
    if result.figure is None:
        return span
    figure = percent(result.figure)
    return f"about {figure}" if figure == span else f"about {figure} (range {span})"


def drivers(situation: Situation, result: Result | Ranking) -> list[str]:
    moment, wording = situation.moment, situation.wording
    reasons = []
    for name, share in sorted(result.contributions.items(), key=itemgetter(1), reverse=True):
        if share < _NOTABLE:
            break
        if (value := moment.model_input(name).value) is None:
            continue
        # A fitted model may give weight to an absence, which its label would turn into a presence.
        if value is False or (name in _COUNTS and not value):
            continue
        # The diseases say more than their score.
        diseases = comorbidities(moment.before_operation) if name == "multimorbidity" else []
        reasons += sorted({wording.reason(d.concept) for d in diseases}) or [
            wording.reason(name, value)
        ]
    return reasons


def singles_out(ranking: Ranking) -> bool:
    return ranking.rank >= 0.5


def rank_of(ranking: Ranking) -> str:
    """A low rank is not spelt out: the labels behind it miss most delirium."""
    if singles_out(ranking):
        return f"{place(ranking.rank)} of this site's patients"
    return "outside the upper half of this site's patients, which does not mean a low risk"


def rank_line(ranking: Ranking) -> str:
    return line("Rank", [rank_of(ranking)])


def second_opinion(situation: Situation) -> list[str]:
    """Why more is advised than the lead's band calls for: at length, and then in short."""
    if _stands_alone(situation):
        return []
    lead, highest = situation.predictions[0], situation.highest
    if highest is None or highest.level == (lead.result.band or lead.level):
        return []
    name, result = f"the {highest.model.name} model", highest.result
    if highest is lead:
        return ["above the model's own threshold"]
    if isinstance(result, Ranking):
        ranked = [f"{it} ranks it {place(result.rank)}" for it in (name, "another model")]
        return ranked if singles_out(result) else []
    said = "is above its threshold" if result.band == "low" else f"gives {estimate(result)}"
    return [f"{name} {said}", f"another model {said}"]


def other_results(situation: Situation) -> list[str]:
    return [f"{p.model.name} {_said(situation, p)}" for p in situation.predictions[1:]]


def thresholds_passed(situation: Situation) -> list[str]:
    return [
        f"The {p.model.name} model is above its own threshold, so daily screening is advised."
        for p in situation.predictions
        if p.result.band == "low" and p.result.above_threshold
    ]


def other_models(situation: Situation) -> list[str]:
    """The card's paragraphs on what its summary leaves out."""
    if _stands_alone(situation):
        return []
    return [line("Other models", other_results(situation)), *thresholds_passed(situation)]


def _stands_alone(situation: Situation) -> bool:
    """The usual case, which should cost a hook call nothing."""
    predictions = situation.predictions
    return not predictions or not (predictions[1:] or predictions[0].result.above_threshold)


def _said(situation: Situation, prediction: Prediction) -> str:
    result = prediction.result
    if isinstance(result, Ranking):
        return f"ranks the patient {rank_of(result)}"
    if result.band == UNDETERMINED and result.ask:
        questions = listed(situation.wording.question(name) for name in result.ask[:2])
        return f"gives {estimate(result)} (to narrow it, find out {questions})"
    return f"gives {estimate(result)}"
