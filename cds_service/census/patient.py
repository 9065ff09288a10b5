"""The work on one patient. It may run in another process, or on another machine."""

import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from cds_service.advice.daily import daily_card
from cds_service.assess import Assessment, Assessor
from cds_service.batch.results import Done, attempt
from cds_service.census.doubts import doubts_of
from cds_service.census.presence import confirm_stay, unsettled
from cds_service.census.ranking import ranked
from cds_service.chart.admissions import Admission
from cds_service.chart.course import Course
from cds_service.chart.person import person_of
from cds_service.chart.reader import NAMELESS
from cds_service.chart.records import Records
from cds_service.features.daily import daily_values
from cds_service.features.moment import Moment
from cds_service.features.screening import last_screen
from cds_service.fhir.dates import ALWAYS, DAY, HOUR, iso
from cds_service.models.result import Daily
from cds_service.store.census import Entry

if TYPE_CHECKING:
    from cds_service.store.answers import Answer

_encode = msgspec.json.encode


class Line(NamedTuple):
    entry: Entry
    # For the store and for --json. Each is empty unless it was asked for.
    findings: bytes
    json: bytes


@dataclass(frozen=True)
class InHospital:
    at: float

    def __call__(self, assessor: Assessor, records: Records) -> bool:
        """Or may be."""
        course = assessor.course(records)
        return bool(course.admission_at(self.at) or doubts_of(course, self.at, assessor.config))


@dataclass(frozen=True)
class Visit:
    at: float
    screen_hours: float
    # By patient.
    answers: Mapping[str, Sequence["Answer"]]
    with_findings: bool
    with_json: bool
    # As in the Summary.
    exported: float | None = None
    unscored: str = ""

    def __call__(self, assessor: Assessor, records: Records) -> Line | list[str]:
        """The patient's line, or why it is not known whether they are in hospital."""
        course, caveat = assessor.course(records), ""
        admission = course.admission_at(self.at)
        if not admission and (doubts := doubts_of(course, self.at, assessor.config)):
            if caveat := confirm_stay(course, self.at, assessor.config.inpatient_classes):
                course = assessor.course(records)
            if not (admission := course.admission_at(self.at)):
                return unsettled(doubts, records)
        entry = self._who(course, admission)
        assess = partial(self._assess, entry, course, admission, caveat)
        # Tried apart, so that a patient who cannot be assessed keeps a name and a ward.
        result = attempt(assess, assessor, records)
        return result.value if isinstance(result, Done) else self.not_assessed(entry, result.why)

    def not_assessed(self, entry: Entry, why: str) -> Line:
        entry = msgspec.structs.replace(
            entry, group="not-assessed", screen="unknown", overdue=True, unread=(why,)
        )
        line = {"patient": entry.patient, "at": iso(self.at), "features": {}, "models": []}
        line |= {"not_applied": {}, "cards": [], "not_assessed": why, "census": _listing(entry)}
        return self._line(entry, {"not_assessed": why}, line)

    def _who(self, course: Course, admission: Admission | None) -> Entry:
        records = course.records
        person = person_of(records.patient)
        entry = Entry(records.patient.key, "", name=person.name, number=person.mrn, sex=person.sex)
        if admission:
            place = admission.place(self.at, records.locations)
            entry.hospital, entry.ward, entry.bed = place.hospital, place.ward, place.bed
        return entry

    def _assess(
        self,
        entry: Entry,
        course: Course,
        admission: Admission | None,
        caveat: str,
        assessor: Assessor,
        records: Records,
    ) -> Line:
        assessment = self._answered(assessor, records)
        _note_nameless(assessment.moment)
        if (age := assessment.moment["age_years"].value) is not None:
            entry.age = int(age)
        now = assessment.moment["delirium_now"]
        counted = now.evidence if now.value else ()
        self._add_screen(entry, course, admission.start if admission else ALWAYS, counted)
        daily: Daily | str | None = None
        if self.unscored and assessor.daily_model:
            why = assessment.not_applied | {"daily": self.unscored}
            assessment = msgspec.structs.replace(assessment, not_applied=why)
        elif assessor.daily_model:
            assessment = assessor.with_daily(assessment, course)
            daily = assessment.daily or assessment.not_applied["daily"]
        entry = ranked(entry, assessment.situation, daily)
        if entry.daily and entry.daily.above is not None:
            entry.daily.exported = self.exported
        if doubt := caveat or (admission and admission.doubt(self.at)):
            entry.reasons += (doubt,)
        findings: dict[str, Any] = {}
        if self.with_findings:
            findings = assessment.findings()
            findings |= {"daily_inputs": assessment.daily.inputs} if assessment.daily else {}
        line = self._json(assessor, course, assessment, daily, entry) if self.with_json else {}
        return self._line(entry, findings, line)

    def _answered(self, assessor: Assessor, records: Records) -> Assessment:
        if answers := self.answers.get(records.patient.key):
            # It brings SQLAlchemy, which a worker otherwise does without.
            from cds_service.answered import assess_answered

            return assess_answered(assessor, records, answers, at=self.at)
        return assessor.assess(records, self.at)

    def _add_screen(
        self, entry: Entry, course: Course, admitted: float, counted: Collection[str]
    ) -> None:
        """`counted` are the records for which the row will say that delirium is possible."""
        screen = last_screen(course, self.at)
        # Such as a positive screen that is dated only "today", and so is placed at noon.
        for one in course.screens.all if counted else ():
            if one.positive and one.source in counted and (not screen or one.time > screen.time):
                screen = one
        if screen and screen.time > self.at:
            screen = screen._replace(time=course.calendar.start(str(course.calendar.day(self.at))))
        # One in the emergency department belongs to the stay.
        if screen and screen.time >= admitted - DAY:
            entry.screen = "positive" if screen.positive else "negative"
            entry.screened = screen.time
        else:
            entry.screen = "none"
        # A later one may be among those that were not read, but a positive one is always shown.
        if course.gap("Observation") and entry.screen != "positive":
            entry.screen, entry.screened = "unknown", None
        entry.overdue = (entry.screened or ALWAYS) < self.at - self.screen_hours * HOUR

    def _json(
        self,
        assessor: Assessor,
        course: Course,
        assessment: Assessment,
        daily: Daily | str | None,
        entry: Entry,
    ) -> dict[str, Any]:
        """The daily inputs are the active model's or, without one, all that are known."""
        line = assessment.to_json()
        names = assessor.daily_model.names if assessor.daily_model else None
        known = daily.inputs if isinstance(daily, Daily) else daily_values(course, self.at, names)
        unknown = {"value": None, "why": daily if isinstance(daily, str) else "not recorded"}
        inputs = dict.fromkeys(names or (), unknown) | {n: {"value": v} for n, v in known.items()}
        line["features"] = inputs | line["features"]
        if entry.daily and (card := daily_card(assessment.situation, entry.daily, self.at)):
            line["cards"] = [*line["cards"], card]
        return line | {"census": _listing(entry)}

    def _line(self, entry: Entry, findings: dict[str, Any], line: dict[str, Any]) -> Line:
        return Line(
            entry,
            zlib.compress(_encode(findings), 1) if self.with_findings else b"",
            _encode(line) if self.with_json else b"",
        )


def _note_nameless(moment: Moment) -> None:
    """The chart notes only active ones, but an order may have ended since the instant."""
    for drug in moment.possible_drugs:
        if not drug.product.identity and moment.is_current(drug):
            moment.chart.gaps.setdefault(drug.source.partition("/")[0], NAMELESS)


def _listing(entry: Entry) -> dict[str, Any]:
    listed = "group", "priority", "hospital", "ward", "bed", "screen", "overdue", "reasons"
    return {name: getattr(entry, name) for name in (*listed, "drugs", "unread")} | {
        "screened": entry.screened and iso(entry.screened)
    }
