"""Prometheus metrics. Every label comes from a fixed list, never from a request."""

import os
from collections.abc import Iterable
from functools import cache
from itertools import product

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from cds_service.advice.cards import TOPICS
from cds_service.features.moment import PARTS
from cds_service.sources.server import OUTCOMES

# `serve` sets it to a folder through which its workers add up their counts.
SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"

ROUTES = "patient-view", "order-sign", "feedback", "discovery", "app", "probe", "other"
_LOSSES = (
    "audit",
    "token",
    "quieting",
    "feedback",
    "retention",
    "answers",
    "app",
    "worklist",
    "census",
)
_STATUSES = 200, 400, 401, 404, 412, 413, 500, 503
_SECONDS = 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2, 4, 8
_CENSUS = {
    "missing": "1 if today's list is due and there is none",
    "failed": "1 if the last run failed",
    "timestamp_seconds": "The instant of the newest list",
    "patients": "Patients on it",
    "not_assessed": "Those of them who could not be assessed",
    "partial": "1 if patients may be missing from it",
    "data_age_seconds": "How long before its instant its files were written",
    "damage": "Files, lines and patients that it could not use",
}


class Metrics:
    def __init__(self, clients: list[str]) -> None:
        self._registry = CollectorRegistry()
        requests = self._counter("requests", "Requests", route=ROUTES, status=_STATUSES)
        cards = self._counter("cards", "Cards", topic=TOPICS, fate=("shown", "quieted"))
        # Every call counts these, and finding a series costs more than counting.
        self.requests, self.cards = cache(requests.labels), cache(cards.labels)
        self.unread = self._counter("unread", "Parts of charts not read whole", part=PARTS)
        self.fhir = self._counter(
            "fhir_requests", "Requests to FHIR servers", client=clients, outcome=OUTCOMES
        )
        self.feedback = self._counter(
            "feedback", "Items of feedback stored", outcome=("accepted", "overridden")
        )
        self.store_failures = self._counter(
            "store_failures",
            "Failures of the store, by what was lost",
            lost=_LOSSES,
        )
        seconds = Histogram(
            "delirium_cds_request_seconds",
            "Time to answer",
            ["route"],
            registry=self._registry,
            buckets=_SECONDS,
        )
        self.seconds = {route: seconds.labels(route) for route in ROUTES}
        self.store_up = self._gauge("store_up", "1 if the store takes a write")
        self.store_up.set(1)
        self.census = {
            name: self._gauge(f"census_{name}", about, "client") for name, about in _CENSUS.items()
        }

    def text(self) -> bytes:
        if SHARED_FOLDER not in os.environ:
            return generate_latest(self._registry)
        all_workers = CollectorRegistry()
        MultiProcessCollector(all_workers)  # type: ignore[no-untyped-call]
        return generate_latest(all_workers)

    def _gauge(self, name: str, about: str, *labels: str) -> Gauge:
        name = f"delirium_cds_{name}"
        return Gauge(name, about, labels, registry=self._registry, multiprocess_mode="mostrecent")

    def _counter(self, name: str, about: str, **labels: Iterable[object]) -> Counter:
        counter = Counter(f"delirium_cds_{name}", about, list(labels), registry=self._registry)
        # A series must start at 0 for an alert to see its first step. And space taken now is
        # not missed on a full disk.
        for values in product(*labels.values()):
            counter.labels(*values)
        return counter
