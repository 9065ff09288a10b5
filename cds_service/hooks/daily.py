"""What the service takes from the morning's census: a card, and the census's metrics."""

import time
from collections.abc import Mapping
from typing import Any

from cds_service.advice.advisor import noting_gaps
from cds_service.advice.cards import Card
from cds_service.advice.daily import daily_card
from cds_service.advice.situation import Situation
from cds_service.assess import Assessor
from cds_service.config import Census, Client
from cds_service.fhir.dates import last_morning
from cds_service.hooks.keeper import Keeper
from cds_service.hooks.metrics import Metrics
from cds_service.store.census import Owner, stamp_of
from cds_service.store.engines import Unavailable
from cds_service.store.runs import entry_since, standing_of
from cds_service.store.schema import PatientKey


class DailyResults:
    def __init__(
        self, assessor: Assessor, versions: Mapping[str, Any], keeper: Keeper, metrics: Metrics
    ) -> None:
        self._config, self._calendar = assessor.config, assessor.calendar
        self._keeper, self._metrics = keeper, metrics
        # Empty unless a daily model is active.
        self.model = stamp_of(versions, assessor.config.daily_threshold)

    def card(
        self, client: Client, key: PatientKey, situation: Situation
    ) -> tuple[Card, str] | None:
        """With the id of the run that it repeats."""
        server = client.census_server
        # A call that names no server can only mean the client's one.
        named = key.server or (server if len(client.fhir_servers) < 2 else None)
        if server is None or (key.client, named) != (client.name, server):
            return None
        owner, since = Owner(client.name, server), last_morning(situation.moment.at, self._calendar)
        try:
            found = entry_since(self._keeper.database, owner, key.patient, since, self.model)
        except Unavailable as error:
            self._keeper.count_loss("census", error)
            return None
        if (
            found
            and found.entry.daily
            and (card := daily_card(situation, found.entry.daily, found.at))
        ):
            return noting_gaps(card, situation), found.run
        return None

    def measure(self) -> None:
        """For each client that is set up for a census, or has had one."""
        for client in self._config.clients:
            owner = Owner(client.name, client.census_server or "")
            due = (client.census or Census()).due_minutes
            try:
                now = standing_of(self._keeper.database, owner, self._calendar, due, time.time())
            except Unavailable:
                # store_up says so.
                return
            if client.census or client.worklist or now.list or now.attempt:
                wards = now.list.summary.wards if now.list else []
                values = {
                    "missing": now.is_missing,
                    "failed": now.has_failed,
                    "timestamp_seconds": now.list.at if now.list else 0,
                    "patients": sum(ward.patients for ward in wards),
                    "not_assessed": sum(ward.groups.get("not-assessed", 0) for ward in wards),
                    "partial": bool(now.list and now.list.summary.partial),
                    "data_age_seconds": now.list.data_age if now.list else 0,
                    "damage": sum(now.list.summary.damage.values()) if now.list else 0,
                }
                for name, value in values.items():
                    self._metrics.census[name].labels(client.name).set(value)
