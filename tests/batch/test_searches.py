from urllib.parse import parse_qs, urlsplit

import pytest

from cds_service.batch.results import Failed
from cds_service.errors import BadInput
from tests.support.batches import IN_HOSPITAL, gaps_in, of, read, ward
from tests.support.charts import admission, ago, bundle
from tests.support.mock_bulk import MockBulk
from tests.support.mock_fhir import page


def search(handler):
    """By patient alone, as on a server that ignores what it does not know."""
    url = urlsplit(handler.path)
    wanted = [f"Patient/{key}" for key in parse_qs(url.query).get("patient", ())]
    found = [r for r in ward() if url.path.endswith(f"/{r['resourceType']}")]
    return bundle(*(r for r in found if not wanted or r["subject"]["reference"] in wanted))


@pytest.fixture
def server(tmp_path):
    with MockBulk([], tmp_path) as running:
        for resource in ward():
            running.replies[resource["resourceType"]] = running.guarded(search)
            running.replies["{resourceType}/{id}".format(**resource)] = running.guarded(resource)
        yield running


def searched(server):
    return read(server.remote(read="search"), select=IN_HOSPITAL)


def test_searches_give_what_files_do_also_when_the_token_runs_out(server, export):
    assert searched(server) == read(export, select=IN_HOSPITAL)
    assert not server.asked("Patient/p1")
    server.requests.clear()
    server.before_each = lambda: len(server.requests) == 8 and server.tokens.clear()
    assert searched(server) == read(export, select=IN_HOSPITAL)
    assert len(server.forms) >= 3


def test_a_patient_or_a_list_that_cannot_be_read_stops_nothing(server):
    server.replies |= {"Patient/p0": 404, "Observation": 403}
    results, account = searched(server)
    assert results.pop("p0") == Failed("p0", "the Patient cannot be read: the server answered 404")
    assert gaps_in(results) == {"p2": ["Observation"]}
    assert account.skipped == {"Observation: the server answered 403": 1}


def test_a_search_for_encounters_that_breaks_off_may_miss_people(server):
    first = next(r for r in ward() if r["resourceType"] == "Encounter")
    begun = page(first, then=f"{server.base}/gone/2")
    server.replies["Encounter"] = lambda handler: search if "patient=" in handler.path else begun
    results, account = searched(server)
    assert (list(results), len(account.may_miss_patients)) == (["p0"], 2)


def test_a_server_that_cannot_say_who_is_in_hospital(server):
    server.replies["Encounter"] = 400
    with pytest.raises(BadInput, match="cannot search Encounters"):
        searched(server)


def test_a_stay_in_progress_past_its_expected_end_is_searched(server):
    late = admission(ago(9), ago(5), status="in-progress", **of("p1"))
    server.replies["Encounter"] = lambda h: search if "patient=" in h.path else bundle(late)
    assert list(read(server.remote(read="search"))[0]) == ["p1"]


@pytest.mark.parametrize("status", ["planned", "unknown"])
def test_an_admission_that_nobody_confirmed_is_searched_last(server, status):
    stays = admission(ago(40), status=status, **of("p1")), admission(ago(2), **of("p2"))
    server.replies["Encounter"] = lambda h: search if "patient=" in h.path else bundle(*stays)
    assert list(read(server.remote(read="search"))[0]) == ["p2", "p1"]
