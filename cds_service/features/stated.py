"""An input that was measured, stated or answered, weighed against the rest of the chart."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from cds_service.chart.facts import Reading
from cds_service.chart.records import Seen
from cds_service.features.inputs import Input, known
from cds_service.features.registry import Feature
from cds_service.fhir.dates import DAY

if TYPE_CHECKING:
    from cds_service.features.moment import Moment

_COUNTS = {"medication_count", "multimorbidity", "oral_drug_count", "sedative_count"}
_GRAVER_IF_LOWER = {"albumin", "bmi", "creatinine_clearance"}
_GRAVER_IF_LOWER |= {"moca_fluency", "moca_memory", "moca_orientation"}


def weighed(moment: "Moment", feature: Feature, derived: Input) -> Input:
    """First the chart's own Observations, by their dates; then the app's newest answer."""
    readings = moment.readings(feature.name, within=moment.window(feature.name))
    if feature.per_operation:
        readings = [reading for reading in readings if is_for_operation(moment, reading)]
    answers = []
    if seen := moment.chart.seen:
        answers = [reading for reading in readings if reading.source in seen]
        readings = [reading for reading in readings if reading.source not in seen]
    charted = _by_date(moment, feature, derived, readings) if readings else derived
    if not answers:
        return charted
    answer = max(answers, key=newest)
    if _answer_yields(moment, answer, charted, seen[answer.source]):
        return charted
    return _stated(moment, feature, answer, charted)


def is_for_operation(moment: "Moment", reading: Reading) -> bool:
    if not reading.stated or moment.operation is None:
        return True
    if reading.about & moment.operation.links:
        return True
    others = (r.links for r in moment.chart.interventions if r.service.is_operation)
    for_another = any(reading.about & links for links in others)
    return not for_another and reading.time > moment.operation.previous + DAY


def newest(reading: Reading) -> tuple[float, float, float, str]:
    """Ties are broken by content, so that the order of entries changes nothing."""
    return reading.time, reading.recorded, reading.value or 0, reading.source


def _by_date(moment: "Moment", feature: Feature, derived: Input, readings: list[Reading]) -> Input:
    reading = max(readings, key=newest)
    if reading.value is None:
        measured = [r for r in readings if r.value is not None and not r.stated]
        reading = max(measured, key=newest, default=reading)
    if _is_no(moment, reading):
        # Even to a doubt, such as a dementia drug, that is dated only by the same day.
        yields = moment.rules.calendar.latest(derived.as_of) > reading.time
    else:
        yields = derived.as_of > reading.latest and (
            derived.value is not None or _casts_doubt(moment, derived, reading)
        )
    return derived if yields else _stated(moment, feature, reading, derived)


def _answer_yields(moment: "Moment", answer: Reading, charted: Input, seen: Seen) -> bool:
    """Dates alone cannot show what is new: records are back-dated, and corrected in place."""
    is_later, has_changed = charted.as_of > answer.time, charted.value != seen.value
    is_unseen = any(s not in seen.evidence and s not in moment.chart.seen for s in charted.evidence)
    if _is_no(moment, answer):
        is_open = bool(charted.evidence) and charted.value is not False
        return is_later or (is_open and (is_unseen or has_changed))
    if charted.value is None or answer.value is None:
        return (is_later or is_unseen) and _casts_doubt(moment, charted, answer)
    if answer.concept in _COUNTS:
        # One more drug on a list that the clinician knew to be short must not lower the count.
        return charted.value > answer.value and (is_later or is_unseen or has_changed)
    if answer.concept in _GRAVER_IF_LOWER:
        return is_later or (has_changed and charted.value < answer.value)
    return is_later or (has_changed and charted.value > answer.value)


def _casts_doubt(moment: "Moment", charted: Input, reading: Reading) -> bool:
    """Whether records that give no value are reason enough to ask again."""
    if reading.concept in _COUNTS:
        return reading.value is not None and charted.at_least > reading.value
    return not (charted.declined or _typed(moment, reading) is True)


def _stated(moment: "Moment", feature: Feature, reading: Reading, charted: Input) -> Input:
    if reading.value is None:
        # An empty list does not outweigh a clinician who could not tell.
        if charted.value is not None and charted.evidence:
            return charted
        why = "answered: cannot assess"
        return Input(None, (reading.source,), why, at_least=charted.at_least, declined=True)
    given = known(_typed(moment, reading), [reading])
    if given.value is False and not feature.per_operation:
        return replace(given, against=charted.evidence if charted.value else charted.against)
    return given


def _is_no(moment: "Moment", reading: Reading) -> bool:
    return reading.value == 0 and moment.rules.measures[reading.concept].scale == "yes_no"


def _typed(moment: "Moment", reading: Reading) -> bool | float:
    scale = moment.rules.measures[reading.concept].scale
    value = reading.value or 0
    return {"yes_no": reading.positive, "score": int(value)}.get(scale, value)
