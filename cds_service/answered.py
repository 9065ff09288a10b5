"""A chart with its saved answers. The cards, the app and the census all assess it here."""

from collections.abc import Iterator, Sequence

import msgspec

from cds_service.advice.questions import value_of
from cds_service.assess import Assessment, Assessor
from cds_service.chart.readings import VOID
from cds_service.chart.records import Records, Seen
from cds_service.features.operation import Operation
from cds_service.fhir.dates import Calendar
from cds_service.fhir.decode import decode
from cds_service.fhir.resources import Observation
from cds_service.fhir.written import Json, stated_observation
from cds_service.store.answers import Answer, standing
from cds_service.terminology.systems import FEATURE

# The name of the gap when the store cannot be read.
ANSWERS = "answers"

_seen = msgspec.json.Decoder(Seen).decode


def assess_answered(
    assessor: Assessor,
    records: Records,
    history: Sequence[Answer],
    signing: bool = False,
    at: float | None = None,
) -> Assessment:
    """The store has the last word on its answers, so their copies in the EHR are set aside."""
    if not history:
        return assessor.assess(records, at, signing)
    given = records.of(Observation)
    copies = list(copies_in(assessor, given, history))
    aside = {id(copy) for _, copy in copies}
    charted = [o for o in given if id(o) not in aside] if aside else given
    # Whoever strikes the copy out in the EHR takes the answer back too.
    struck = {answer.id for answer, copy in copies if copy.status in VOID}

    def assess_with(answers: list[Answer]) -> Assessment:
        records.resources[Observation] = charted + _observations(assessor, records, answers)
        try:
            return assessor.assess(records, at, signing)
        finally:
            records.resources[Observation] = given

    answers = [answer for answer in standing(history) if answer.id not in struck]
    records.seen = {answer.source: _seen(answer.seen) for answer in answers}
    assessment = assess_with(answers)
    fitting = [answer for answer in answers if _fits(answer, assessment.moment.operation)]
    return assessment if len(fitting) == len(answers) else assess_with(fitting)


def _fits(answer: Answer, operation: Operation | None) -> bool:
    """It may have been about a draft that was never signed, or an order that was cancelled."""
    if not (answer.operation and operation):
        return not answer.operation
    if answer.operation != kind_of(operation):
        return False
    if not operation.begun:
        return answer.manner == operation.manner
    # A procedure's code may say more or less of the approach than its order did, but not otherwise.
    planned, done = set(answer.manner.split()), set(operation.manner.split())
    if "urgent" in done - planned:
        return False
    planned.discard("urgent")
    done.discard("urgent")
    return planned <= done or done <= planned


def kind_of(operation: Operation | None) -> str:
    """What stays the same from a draft to its order, booking and procedure."""
    if operation is None:
        return ""
    if operation.kind:
        return operation.kind.id
    return "other: " + "".join(filter(str.isprintable, operation.records[0].name[:200].lower()))


def copies_in(
    assessor: Assessor, observations: list[Observation], history: Sequence[Answer]
) -> Iterator[tuple[Answer, Observation]]:
    """A copy is known by its input and its second, which every server keeps."""
    answers = {(answer.input, answer.at): answer for answer in history}
    meaning_of, calendar = assessor.terms.observations.meaning, Calendar(assessor.calendar.zone)
    for observation in observations:
        if (meaning := meaning_of(bytes(observation.code_json))) and meaning.stated:
            at = calendar.start(observation.effective_date_time)
            if answer := answers.get((meaning.measure.concept, at)):
                yield answer, observation


def observation_of(assessor: Assessor, answer: Answer, patient: str, focused: bool) -> Json:
    measure = assessor.terms.observations.measures[answer.input]
    code, value = {"system": FEATURE, "code": answer.input}, value_of(measure, answer.value)
    stated = stated_observation(code, measure.name, value, measure.unit, patient, answer.at)
    return stated | ({"focus": [{"reference": answer.focus}]} if focused and answer.focus else {})


def _observations(assessor: Assessor, records: Records, answers: list[Answer]) -> list[Observation]:
    entries = [
        {"resource": observation_of(assessor, a, records.patient.key, True) | {"id": a.id}}
        for a in answers
    ]
    return decode(msgspec.json.encode({"resourceType": "Bundle", "entry": entries})).of(Observation)
