"""Takes one census."""

import re
import time
from collections import Counter
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from cds_service.assess import CLOCK_SKEW, Assessor
from cds_service.batch.results import Account, Done
from cds_service.batch.run import USUAL_TYPES, Batch
from cds_service.census.doubts import PLANNED, UNENDED, note_on
from cds_service.census.guard import checked
from cds_service.census.patient import InHospital, Line, Visit
from cds_service.census.plan import Plan
from cds_service.census.presence import UNREAD_STAY
from cds_service.errors import BadInput
from cds_service.fhir.resources import RECORD_TYPES
from cds_service.store.answers import Answer, answers_until
from cds_service.store.census import Entry, Summary, Ward, as_key, is_aged, stamp_of
from cds_service.store.engines import check_folder, engine_of, file_of
from cds_service.store.migrate import migrate
from cds_service.store.runs import writing
from cds_service.versions import versions_of


@dataclass
class Taker:
    assessor: Assessor
    plan: Plan
    with_json: bool = False
    # For Batch: scheduler, workers and progress.
    options: Mapping[str, Any] | None = None
    # Once it is taken: the instant of a later list, which stays the list.
    later: float | None = field(default=None, init=False)

    def take(self, show: Callable[[Line], None]) -> Summary:
        if self.plan.why_not_kept:
            return self._count(show)
        engine = engine_of(self.assessor.config.store)
        check_folder(engine)
        migrate(engine)
        versions = versions_of(self.assessor)
        model = stamp_of(versions, self.assessor.config.daily_threshold)
        with writing(engine, self.plan.owner, self.plan.at, model) as writer:

            def keep(line: Line) -> None:
                writer.add(line.entry, line.findings)
                show(line)

            plan, calendar = self.plan, self.assessor.calendar
            if self._exported is not None and plan.is_stale:
                what, when = plan.age.by or plan.source, calendar.show(plan.age.written)
                raise BadInput(f"{what}: written on {when}, so this is not today's export")
            summary, last = replace(self._count(keep), versions=versions), writer.last_list()
            summary = checked(summary, plan.at, last, calendar, plan.forced)
            self.later = last.at if last and last.at > plan.at else None
            writer.publish(summary)
        return summary

    def _count(self, show: Callable[[Line], None]) -> Summary:
        self.assessor.require_fit()
        whys, doubts = Counter[str](), Counter[str]()
        wards: dict[tuple[str, str], Ward] = {}
        plan = self.plan
        is_kept = not plan.why_not_kept
        hours, answers, unscored = plan.settings.screen_hours, self._answers(), self._unscored()
        visit = Visit(plan.at, hours, answers, is_kept, self.with_json, self._exported, unscored)
        # Doses are many, and only the daily inputs need them.
        types = USUAL_TYPES if self.with_json or self.assessor.daily_model else RECORD_TYPES
        batch = Batch(self.assessor, visit, types, InHospital(plan.at), **self.options or {})
        with closing(self._lines(batch, visit, doubts)) as lines:
            for line in lines:
                entry = line.entry
                place = as_key(entry.hospital), as_key(entry.ward)
                ward = wards.get(place) or wards.setdefault(place, Ward(*place))
                ward.count(entry)
                if entry.group == "not-assessed":
                    whys[f"a patient was not assessed: {entry.unread[0]}"] += 1
                show(line)
        notes = [note_on(why, doubts.pop(why)) for why in (PLANNED, UNENDED) if why in doubts]
        return Summary(
            source=self.plan.source,
            wards=[wards[place] for place in sorted(wards, key=_ward_order)],
            damage=dict(doubts.most_common()) | _damage_in(batch.account) | whys,
            notes=notes,
            partial=bool(batch.account.may_miss_patients or doubts),
            incomplete=sorted(batch.account.incomplete),
            exported=self._exported,
            unscored=unscored,
        )

    def _lines(
        self, batch: Batch[Line | list[str]], visit: Visit, doubts: Counter[str]
    ) -> Generator[Line, None, None]:
        plan = self.plan
        remote = None if plan.paths else plan.settings.remote
        listed = Counter[str]()
        with batch.server(remote, plan.at) if remote else batch.files(plan.paths) as results:
            for result in results:
                if not isinstance(result, Done):
                    line = visit.not_assessed(Entry(result.patient, ""), result.why)
                elif isinstance(result.value, Line):
                    line = result.value
                # Unless those that were lost could be anybody's.
                elif UNREAD_STAY in result.value and "Encounter" not in batch.account.incomplete:
                    line = visit.not_assessed(Entry(result.patient, ""), UNREAD_STAY)
                else:
                    doubts.update(why for why in result.value if why != UNREAD_STAY)
                    continue
                # The list holds an id once. Only documents from different servers can repeat one.
                if not plan.why_not_kept:
                    listed[key := as_key(result.patient)] += 1
                    if listed[key] > 1:
                        other = replace(line.entry, patient=f"({listed[key]}) {key}", daily=None)
                        line = visit.not_assessed(other, "another patient has the same id")
                yield line

    def _answers(self) -> dict[str, list[Answer]]:
        """A trial creates no store to look for them."""
        client, engine = self.plan.client, engine_of(self.assessor.config.store)
        if not (client and client.app) or ((file := file_of(engine)) and not file.exists()):
            return {}
        migrate(engine)
        return answers_until(engine, *self.plan.owner, self.plan.at)

    @property
    def _exported(self) -> float | None:
        """An instant in the future is in data whose dates were moved, so no file's age counts."""
        written = self.plan.age.written
        return written if written < self.plan.at <= time.time() + CLOCK_SKEW else None

    def _unscored(self) -> str:
        if "daily" not in self.assessor.config.models:
            return ""
        if self.assessor.daily_model is None:
            return "it is not installed"
        # To the model, the missing hours would look like hours in which nothing was measured.
        is_old = is_aged(self._exported, self.plan.at)
        return "the data lack too much of the past 24 hours" if is_old else ""


def _damage_in(account: Account) -> dict[str, int]:
    lists = [f"{name}: {why}" for name, why in account.incomplete.items()]
    # Whatever was skipped is usually also the cause of the rest.
    return dict(account.skipped.most_common()) or dict.fromkeys(
        account.may_miss_patients + lists, 1
    )


def _ward_order(place: tuple[str, str]) -> list[object]:
    """Ward 2 before Ward 10, and the unknown last."""
    return [
        (not name, re.sub(r"\d+", lambda n: n[0].zfill(9), name.casefold()), name) for name in place
    ]
