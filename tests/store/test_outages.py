"""A store that is down, full or hanging costs no card, and lets no token through twice."""

import sqlite3
import time
from contextlib import ExitStack, closing, contextmanager

import psutil
import pytest

from cds_service.hooks.replay import TokenMemory
from tests.servers.processes import wait_until
from tests.servers.service import Service
from tests.support import charts as c
from tests.support.ehr import PUBLIC_URL, Ehr, decision, hook_request

REQUEST = hook_request(c.patient(), c.hypertension(), c.order(c.HIP))
URL = f"{PUBLIC_URL}/cds-services/delirium-patient-view"


def status(service, headers=None):
    return service.post("patient-view", headers, json=REQUEST).status_code


def overrides(service, card):
    return service.post("patient-view/feedback", json={"feedback": [decision(card)]}).status_code


@contextmanager
def full(service, _):
    """No file may grow."""
    for worker in service.workers():
        worker.rlimit(psutil.RLIMIT_FSIZE, (0, psutil.RLIM_INFINITY))
    yield
    for worker in service.workers():
        worker.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)


@contextmanager
def locked(service, _):
    with closing(sqlite3.connect(service.config.with_name("delirium.db"))) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


def stopped(_, postgres):
    return postgres.stopped()


def hanging(_, postgres):
    return postgres.hanging()


@pytest.mark.parametrize("outage", [full, locked, stopped, hanging])
def test_an_outage(tmp_path, request, outage):
    if outage is full and not psutil.LINUX:
        pytest.skip("only Linux can cap another process")
    postgres = request.getfixturevalue("postgres") if outage in (stopped, hanging) else None
    store = postgres.new_database() if postgres else "sqlite:///delirium.db"
    with Service(tmp_path, store=store).serving(workers=2) as service:
        before, during = service.headers("patient-view"), service.headers("patient-view")
        (card,) = service.post("patient-view", before, json=REQUEST).json()["cards"]
        with outage(service, postgres):
            (shown,) = service.post("patient-view", during, json=REQUEST).json()["cards"]
            assert shown["summary"] == card["summary"]
            assert {status(service, used) for used in [before, during] * 10} == {401}
            assert overrides(service, card) == 503
            assert service.metric("store_up") == 0
            assert service.metric("store_failures_total", lost="audit") == 1
            assert service.metric("store_failures_total", lost="feedback") == 1
        wait_until(lambda: overrides(service, card) == 200)
        wait_until(lambda: service.send(REQUEST) == [])
        assert status(service, during) == 401
    with service.serving():
        assert (status(service, before), status(service, during)) == (401, 401)


def test_the_service_starts_without_its_store_and_sets_it_up_later(tmp_path, postgres):
    service = Service(tmp_path, store=postgres.new_database())
    with ExitStack() as serving:
        with postgres.stopped():
            serving.enter_context(service.serving())
            assert status(service) == 200
        wait_until(lambda: service.metric("store_up") == 1)
        (card,) = service.post("patient-view", json=REQUEST).json()["cards"]
        assert overrides(service, card) == 200
        assert service.send(REQUEST) == []
    assert any("starting without the store" in event["message"] for event in service.events())


def test_a_restart_of_postgresql_between_calls_loses_nothing(tmp_path, postgres):
    ehr = Ehr(tmp_path, store=postgres.new_database())
    ehr.cards(REQUEST)
    with postgres.stopped():
        pass
    ehr.cards(REQUEST)
    assert ehr.metric("store_failures_total") == 0


def test_two_machines_share_their_tokens_through_the_store(tmp_path, store):
    one = Ehr(tmp_path, store=store)
    headers = one.signer.headers(URL)
    (tmp_path / "other").mkdir()
    other = Ehr(tmp_path / "other", store=store, clients=one.service.config.clients)
    assert [ehr.post(REQUEST, headers=headers).status_code for ehr in (one, other)] == [200, 401]


def test_without_the_store_a_token_older_than_the_memory_is_refused(tmp_path):
    (tmp_path / "store.db").write_text("not a database, and long enough to tell")
    ehr = Ehr(tmp_path)
    old, new = ehr.signer.headers(URL, iat=int(time.time()) - 100), ehr.signer.headers(URL)
    assert [ehr.post(REQUEST, headers=h).status_code for h in (old, new)] == [401, 200]


def test_a_full_memory_knows_what_it_may_have_forgotten():
    memory = TokenMemory(None)
    start = int(memory.horizon)
    one_bucket = [f"{number:012}same".encode() for number in range(1, 41)]
    assert all(memory.add(digest, start + n) for n, digest in enumerate(one_bucket))
    assert memory.horizon == start + 8
    assert not any(memory.add(digest, start) for digest in one_bucket[8:])
