"""Takes one census."""

import re
from collections import Counter
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from cds_service.assess import Assessor
from cds_service.batch.results import Account, Done
from cds_service.batch.run import USUAL_TYPES, Batch
from cds_service.census.patient import InHospital, Line, Visit
from cds_service.census.plan import STALE, Plan, written_at
from cds_service.errors import BadInput
from cds_service.fhir.dates import HOUR
from cds_service.fhir.resources import RECORD_TYPES
from cds_service.store.answers import Answer, answers_until
from cds_service.store.census import Entry, Summary, Ward, as_key, stamp_of
from cds_service.store.engines import check_folder, engine_of, file_of
from cds_service.store.migrate import migrate
from cds_service.store.runs import writing
from cds_service.versions import versions_of

# Files that are this much older than the census's instant get a warning.
_AGING = 6 * HOUR


@dataclass
class Taker:
    assessor: Assessor
    plan: Plan
    with_json: bool = False
    # For Batch: scheduler, workers and progress.
    options: Mapping[str, Any] | None = None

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

            exported = self._early_export()
            summary = replace(self._count(keep), versions=versions, exported=exported)
            if summary.partial and not summary.patients:
                raise BadInput(f"nobody could be listed: {'; '.join(list(summary.damage)[:3])}")
            writer.publish(summary)
        return summary

    def _count(self, show: Callable[[Line], None]) -> Summary:
        self.assessor.require_fit()
        whys = Counter[str]()
        wards: dict[tuple[str, str], Ward] = {}
        plan = self.plan
        is_kept = not plan.why_not_kept
        visit = Visit(plan.at, plan.settings.screen_hours, self._answers(), is_kept, self.with_json)
        # Doses are many, and only the daily inputs need them.
        types = USUAL_TYPES if self.with_json or self.assessor.daily_model else RECORD_TYPES
        batch = Batch(self.assessor, visit, types, InHospital(plan.at), **self.options or {})
        with closing(self._lines(batch, visit)) as lines:
            for line in lines:
                entry = line.entry
                place = as_key(entry.hospital), as_key(entry.ward)
                ward = wards.get(place) or wards.setdefault(place, Ward(*place))
                ward.count(entry)
                if entry.group == "not-assessed":
                    whys[f"a patient was not assessed: {entry.unread[0]}"] += 1
                show(line)
        return Summary(
            source=self.plan.source,
            wards=[wards[place] for place in sorted(wards, key=_ward_order)],
            damage=_damage_in(batch.account) | whys,
            partial=bool(batch.account.may_miss_patients),
        )

    def _lines(self, batch: Batch[Line], visit: Visit) -> Generator[Line, None, None]:
        plan = self.plan
        remote = None if plan.paths else plan.settings.remote
        listed = Counter[str]()
        with batch.server(remote, plan.at) if remote else batch.files(plan.paths) as results:
            for result in results:
                if isinstance(result, Done):
                    line = result.value
                else:
                    line = visit.not_assessed(Entry(result.patient, ""), result.why)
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

    def _early_export(self) -> float | None:
        """An export that was not renewed would pass for today's."""
        written = written_at(self.plan.paths)
        if written < self.plan.at - STALE:
            when = self.assessor.calendar.show(written)
            raise BadInput(f"{self.plan.source}: written on {when}, so this is not today's export")
        return written if written < self.plan.at - _AGING else None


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
