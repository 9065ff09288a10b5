"""The service's use of the store. A failure is logged and counted, and never costs the card."""

import logging
import os
import time
from collections.abc import Sequence

from cds_service.advice.quieting import QUIET_FOR
from cds_service.hooks.metrics import Metrics
from cds_service.store import decisions, drafts
from cds_service.store.answers import Answer, answers_of
from cds_service.store.database import Database, Values
from cds_service.store.engines import Unavailable
from cds_service.store.retention import purge
from cds_service.store.schema import PatientKey, assessments, used_tokens

log = logging.getLogger(__name__)

_PURGE_EVERY_SECONDS = 600


class Keeper:
    def __init__(self, database: Database, metrics: Metrics) -> None:
        self.database = database
        self._metrics = metrics

    def add_token(self, digest: bytes, expires: float) -> bool | None:
        """Whether it is new; None if the store cannot tell."""
        try:
            return self.database.add(used_tokens, {"digest": digest, "expires": expires})
        except Unavailable as error:
            self.count_loss("token", error)
            return None

    def overridden(self, key: PatientKey, user: str) -> set[str]:
        try:
            return decisions.overridden(self.database, key, user, time.time() - QUIET_FOR)
        except Unavailable as error:
            self.count_loss("quieting", error)
            return set()

    def answers(self, key: PatientKey) -> list[Answer] | None:
        """None if the store cannot tell."""
        try:
            return answers_of(self.database, key)
        except Unavailable as error:
            self.count_loss("answers", error)
            return None

    def add_drafts(self, key: PatientKey, user: str, assessment: str, orders: bytes) -> None:
        try:
            drafts.keep(self.database, key, user, assessment, orders.decode(), time.time())
        except Unavailable as error:
            self.count_loss("app", error)

    def add_assessment(self, row: Values) -> None:
        try:
            self.database.add(assessments, row)
        except Unavailable as error:
            self.count_loss("audit", error)

    def add_feedback(self, client: str, items: Sequence[decisions.Decision]) -> None:
        """Raises Unavailable, because feedback is acknowledged only once it is stored."""
        try:
            decisions.keep(self.database, client, items, time.time())
        except Unavailable as error:
            self.count_loss("feedback", error)
            raise
        for item in items:
            self._metrics.feedback.labels(item.outcome).inc()

    def is_up(self) -> bool:
        """By a write, since a full store can still be read."""
        try:
            return self.database.add(used_tokens, {"digest": os.urandom(16), "expires": 0})
        except Unavailable:
            return False

    def purge_for_ever(self, retention_days: float) -> None:
        while True:
            try:
                purge(self.database, retention_days, time.time())
            except Unavailable as error:
                self.count_loss("retention", error)
            time.sleep(_PURGE_EVERY_SECONDS)

    def count_loss(self, what: str, error: Unavailable) -> None:
        self._metrics.store_failures.labels(what).inc()
        log.error("the store failed: %s", error, extra={"fields": {"lost": what}})
