"""Records and an instant to an assessment. Every way in goes through here."""

import time
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from msgspec import Struct
from msgspec.structs import replace

from cds_service.advice.advisor import Advisor, cards_for
from cds_service.advice.cards import Card
from cds_service.advice.situation import Prediction, Situation
from cds_service.chart.facts import Chart, Intervention
from cds_service.chart.reader import read_chart
from cds_service.chart.records import Records
from cds_service.config import Config
from cds_service.errors import BadInput
from cds_service.features.inputs import Input
from cds_service.features.moment import Moment, Rules
from cds_service.features.operation import Operation, find_operation
from cds_service.features.registry import FEATURES
from cds_service.fhir.datatypes import Concept
from cds_service.fhir.dates import ALWAYS, DAY, MINUTE, Calendar, iso
from cds_service.fhir.resources import RECORD_TYPES, Observation
from cds_service.models import population
from cds_service.models.catalogue import installed_models
from cds_service.models.predictor import Predictor
from cds_service.models.recipes import PREOPERATIVE, RECIPES
from cds_service.models.result import Daily
from cds_service.sources.queries import Query, chart_queries
from cds_service.terminology.operations import Service
from cds_service.terminology.tables import Tables, suggestion
from cds_service.terminology.terminology import Terminology

if TYPE_CHECKING:
    from cds_service.chart.course import Course
    from cds_service.models.daily import DailyModel

# The EHR's clock may be ahead of ours, and what it recorded "just now" must still count.
CLOCK_SKEW = 5 * MINUTE
# An instant further ahead than this is in de-identified data, whose past was moved to the future.
SHIFTED = 3650 * DAY
UNFIT = "the model is unfit for patient care"


class Assessment(Struct, frozen=True, dict=True):
    situation: Situation
    not_applied: dict[str, str]
    daily: Daily | None = None

    @cached_property
    def cards(self) -> list[Card]:
        return cards_for(self.situation)

    @property
    def moment(self) -> Moment:
        return self.situation.moment

    @property
    def predictions(self) -> list[Prediction]:
        return self.situation.predictions

    @cached_property
    def features(self) -> dict[str, Input]:
        """Every input, used or not, as the models see it."""
        return {name: self.moment.model_input(name) for name in sorted(FEATURES)}

    def to_json(self) -> dict[str, Any]:
        return {
            "patient": self.moment.chart.patient,
            "at": iso(self.moment.at),
            **self._account(self.features),
            "cards": self.cards,
        }

    def findings(self) -> dict[str, Any]:
        """All that the cards rest on: the inputs that were used, and the risk factors."""
        now, before = self.moment, self.moment.before_operation
        earlier = {} if before is now else {"before_operation": _to_json(before.used)}
        return self._account(now.used) | earlier | {"factors": [*self.situation.factors.values()]}

    def _account(self, inputs: dict[str, Input]) -> dict[str, Any]:
        operation = self.moment.operation
        results = [*(prediction.result for prediction in self.predictions), self.daily]
        return {
            "operation": operation
            and {
                "kind": operation.kind and operation.kind.id,
                "evidence": sorted({record.source for record in operation.records}),
            },
            "features": _to_json(inputs),
            "unread": self.moment.chart.gaps,
            "models": [result.to_json() for result in results if result],
            "not_applied": self.not_applied,
        }


def _to_json(inputs: dict[str, Input]) -> dict[str, Any]:
    return {name: value.to_json() for name, value in inputs.items()}


class Assessor:
    """Holds a site's tables and models; one serves any number of patients."""

    def __init__(self, config: Config) -> None:
        self.config = config
        tables = Tables(Path(config.tables_dir) if config.tables_dir else None)
        rxnorm = Path(config.rxnorm) if config.rxnorm else None
        self.terms = Terminology(tables, [*map(Path, config.mappings)], config.code_systems, rxnorm)
        folder = Path(config.models_dir) if config.models_dir else None
        self.models = installed_models(folder, tables)
        self.advisor = Advisor(tables, self.terms)
        self.calendar = Calendar(ZoneInfo(config.timezone) if config.timezone else None)
        self._rules = Rules(self.calendar, self.terms.observations.measures, config.windows)
        for name in config.models:
            if name not in (known := {*self.models, *RECIPES}):
                raise BadInput(f"models: unknown model {name!r}{suggestion(name, known)}")
        if "actions" in config.models:
            raise BadInput("models: 'actions' serves the label command alone, and cannot be active")

    def require_fit(self) -> None:
        """For whatever shows results to clinicians."""
        for name in self.config.models:
            if (model := self.models.get(name)) and model.unfit:
                raise BadInput(
                    f"models: {name!r} is unfit for patient care: {'; '.join(model.unfit)}. "
                    "Take it out of `models`, or import another"
                )

    @cached_property
    def queries(self) -> list[Query]:
        """What the features need from a server."""
        types = {Observation, *(kind for feature in FEATURES.values() for kind in feature.types)}
        measures = {name for feature in FEATURES.values() for name in feature.measures}
        codes = self.terms.observations.search_codes(measures, set(FEATURES))
        return chart_queries([kind for kind in RECORD_TYPES if kind in types], codes)

    def assess(
        self,
        records: Records,
        at: float | None = None,
        signing: bool = False,
        surgery: str | None = None,
        exported_then: bool = False,
        daily: bool = False,
    ) -> Assessment:
        """As of that instant, or of now. `surgery` assumes that the operation is planned.

        Statuses are taken to describe today, unless the records were `exported_then`.
        `daily` scores that model too, which needs more than a hook's queries fetch.
        """
        course = self.course(records) if daily and self.daily_model else None
        chart = course.chart if course else self.chart(records)
        if surgery:
            chart.signed_services = [self._assumed(surgery)]
        found = self.assess_moment(self.moment(chart, at, exported_then), signing)
        return self.with_daily(found, course) if course else found

    def assess_moment(self, moment: Moment, signing: bool = False) -> Assessment:
        """By the pre-operative models."""
        predictions, not_applied, reasons = [], {}, {}
        for name in self.config.models:
            if (model := self.models.get(name)) is None:
                not_applied[name] = "not installed"
            elif model.spec.recipe not in PREOPERATIVE:
                not_applied[name] = UNFIT if model.unfit else "it is scored by the census"
            elif why := UNFIT if model.unfit else population.why_not(model.spec.recipe, moment):
                not_applied[name] = why
                # A card that gives several reasons must say whose each is.
                named = f"the {model.spec.name} model" if self.config.models[1:] else "the model"
                reasons[name] = why.replace("the model", named)
            else:
                inputs = {name: moment.model_input(name) for name in model.names}
                result = model.score(inputs, population.circumstances(moment))
                predictions.append(
                    Prediction(model.spec, result, population.cautions(model.spec, moment))
                )
        situation = self.advisor.situation(moment, predictions, reasons, signing)
        return Assessment(situation, not_applied)

    def with_daily(self, assessment: Assessment, course: "Course") -> Assessment:
        if self.daily_model is None:
            return assessment
        others = {name: why for name, why in assessment.not_applied.items() if name != "daily"}
        if assessment.moment.chart.died <= assessment.moment.at:
            found: Daily | str = "the patient has died"
        else:
            found = self.daily(course, assessment.moment.at)
        if isinstance(found, str):
            return replace(assessment, not_applied=others | {"daily": found})
        return replace(assessment, not_applied=others, daily=found)

    def daily(self, course: "Course", at: float) -> Daily | str:
        """The daily model's result, or why there is none."""
        return self._daily.score(course, at) if self._daily else "no daily model is active"

    @cached_property
    def daily_model(self) -> Predictor | None:
        """If it is active, installed and fit."""
        model = self.models.get("daily") if "daily" in self.config.models else None
        return None if model is None or model.unfit else model

    @cached_property
    def _daily(self) -> "DailyModel | None":
        from cds_service.models.daily import DailyModel

        if (model := self.daily_model) is None:
            return None
        return DailyModel(model, self.terms.tables, self.config.daily_threshold)

    def course(self, records: Records) -> "Course":
        # Imported here, since hooks never need it.
        from cds_service.chart.course import Course

        classes = self.config.inpatient_classes
        return Course(records, self.terms, self.calendar.zone, classes, time.time())

    def chart(self, records: Records) -> Chart:
        return read_chart(records, self.terms, self.calendar.zone, self.config.inpatient_classes)

    def moment(
        self,
        chart: Chart,
        at: float | None = None,
        exported_then: bool = False,
        operation: Operation | None = None,
    ) -> Moment:
        """About that operation; by default, about the one that a hook would have found."""
        now = time.time()
        at, visible = (now, now + CLOCK_SKEW) if at is None else (at, at)
        operation = operation or find_operation(chart, at, visible)
        is_past = not (now - DAY <= at <= now + SHIFTED or exported_then)
        return Moment(chart, self._rules, at, visible, visible, visible, is_past, operation)

    def _assumed(self, surgery: str) -> Intervention:
        service = self.terms.operations.read((Concept(text=surgery),), ()) or Service()
        service = service._replace(is_operation=True)
        return Intervention("--surgery", ALWAYS, service.by_name, service, surgery, "planned")
