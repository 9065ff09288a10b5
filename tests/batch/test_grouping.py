import gzip
import json
import os
import random

import pytest

from cds_service.batch import grouping, sorting, spill
from cds_service.batch.results import Failed
from cds_service.batch.workers import cpu_quotas
from cds_service.errors import BadInput
from cds_service.fhir.resources import Condition, Observation
from cds_service.sources import files
from tests.support import charts
from tests.support.batches import IN_HOSPITAL, contents, ndjson, of, read, ward, write_export


def test_each_patient_gets_their_own_records_and_what_those_refer_to(export):
    results, account = read(export)
    assert list(results) == ["p0", "p1", "p2", "p3"]
    ids = [f"p2-{n}" for n in range(6)]
    assert results["p2"] == {"ids": ids, "drugs": ["lorazepam"], "ward": "Ward 7", "gaps": {}}
    assert (account.patients, account.skipped, account.may_miss_patients) == (4, {}, [])


def in_order(_, records):
    return [condition.id for condition in records.of(Condition)]


@pytest.mark.parametrize("seed", range(6))
def test_no_line_is_lost_doubled_or_moved_whatever_the_sizes(tmp_path, monkeypatch, seed):
    dice = random.Random(seed)
    monkeypatch.setattr(files, "_BLOCK", dice.choice([7, 300, 5000]))
    monkeypatch.setattr(grouping, "_SORTED_AT_ONCE", dice.choice([401, 9000]))
    monkeypatch.setattr(spill, "BUFFER", dice.choice([3000, 50_000]))
    monkeypatch.setattr(spill, "_RANGES_AT_ONCE", 2)
    monkeypatch.setattr(spill, "_CHUNK", [1, 2000, 2**15][seed % 3])
    expected = {f"p{n}": [] for n in range(90)}
    (tmp_path / "0.ndjson").write_bytes(ndjson(*(charts.patient(id=key) for key in expected)))
    for name in ("1.ndjson", "2.ndjson.gz", "3.json"):
        lines = []
        for key in dice.choices(list(expected), k=80):
            lines.append(charts.condition("x" * dice.randrange(1, 900), **of(key)))
            expected[key].append(lines[-1]["id"])
        text = ndjson(*lines).replace(b"\n", dice.choice([b"\n", b"\r\n", b"\n\n"])).strip()
        (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith("gz") else text)
    results, account = read(tmp_path, in_order)
    assert (list(results.items()), account.skipped) == (list(expected.items()), {})


OTHER = '"subject":{"reference":"Patient/p1"}'
OWN = '"subject":{"reference":"Patient/p0"}'
START = '"resourceType":"Condition","id":"c"'


@pytest.mark.parametrize(
    "line",
    [
        f'{{"contained":[{{"resourceType":"Patient",{OTHER}}}],{START},{OWN}}}',
        f'{{{START},"note":[{{"text":{json.dumps(OTHER)}}}],{OWN}}}',
        f'{{{START},"asserter":{{"reference":"Patient/p1"}},{OWN}}}',
        f"{{{OWN},{START}}}",
        f' {{ {START} , "subject" : {{ "display" : "p1" , "reference" :\t"Patient/p0" }} }} ',
        f'{{{START},"\\u0073ubject":{{"reference":"Patient\\/p\\u0030"}}}}',
        f'{{{START},"subject":{{"reference":"https://ehr.example.org/Patient/p0/_history/2"}}}}',
        f'{{{START},"subject":null,"patient":{{"reference":"urn:uuid:p0"}}}}',
        f'{{"resourceType":"Bundle","entry":[{{"resource":{{{START},{OWN}}}}}]}}',
    ],
)
def test_a_line_goes_to_its_own_subject(export, line):
    with (export / "Condition.ndjson").open("a") as file:
        file.write(f"{line}\n")
    results, account = read(export, in_order)
    assert (results["p0"], results["p1"], account.skipped) == (["p0-1", "c"], ["p1-1"], {})


def test_lines_that_hold_more_or_less_than_one_resource_do_not_shift_the_others(export):
    two = f"{{{START},{OWN}}}" * 2
    half = f'{{{START},{OWN},"code":\n{{"text":"x"}}}}'
    before = (export / "Condition.ndjson").read_text()
    (export / "Condition.ndjson").write_text(f"{before}{two}\n{before}{half}\n")
    results, account = read(export, in_order)
    assert results == {f"p{n}": [f"p{n}-1"] for n in range(4)}
    assert account.skipped.total() == 3


def test_an_appointment_goes_to_its_participant(export):
    booked = charts.appointment("x", id="a", participant=[{"actor": of("p3")["subject"]}])
    (export / "Appointment.ndjson").write_bytes(ndjson(booked))
    assert [key for key, found in read(export)[0].items() if "a" in found["ids"]] == ["p3"]


def test_people_far_down_a_file_of_other_types_are_found(export, tmp_path, monkeypatch):
    expected = read(export, select=IN_HOSPITAL)
    monkeypatch.setattr(files, "_BLOCK", 100)
    resources = sorted(ward(), key=lambda r: ["Patient", "Encounter"].count(r["resourceType"]))
    (tmp_path / "all.ndjson").write_bytes(ndjson(*resources))
    assert read(tmp_path / "all.ndjson", select=IN_HOSPITAL) == expected
    assert list(expected[0]) == ["p0", "p2"]


@pytest.mark.parametrize(
    ("name", "is_large", "is_read"),
    [
        ("Claim.003.ndjson", True, False),
        ("Claim.003.ndjson", False, True),
        ("Claim-and-more.ndjson", True, True),
        ("003.ndjson", True, True),
    ],
)
def test_only_a_large_file_that_is_named_for_a_type_of_no_use_is_passed_over(
    export, monkeypatch, name, is_large, is_read
):
    monkeypatch.setattr(files, "_BLOCK", 100)
    monkeypatch.setattr(sorting, "_SMALL", 500 if is_large else 2**22)
    claims = [{"resourceType": "Claim", "id": str(n)} for n in range(50)]
    (export / name).write_bytes(ndjson(*claims) + f"{{{START},{OWN}}}\n".encode())
    assert ("c" in read(export, in_order)[0]["p0"]) == is_read


def statuses(_, records):
    return [one.status for one in records.of(Observation) if records.owns(one)]


@pytest.mark.parametrize("status", ["entered-in-error", "Final", "", None])
def test_any_status_is_read_as_it_is_written(export, status):
    with (export / "Observation.ndjson").open("ab") as file:
        file.write(ndjson(charts.observation(charts.CAM, True, **of("p0")) | {"status": status}))
    results, account = read(export, statuses)
    assert (results["p0"], account.skipped) == (["final", "final", status], {})


def test_only_the_types_and_patients_that_are_asked_for_are_read(export):
    results, _ = read(export, types=[Condition], only=["p3"])
    assert {key: found["ids"] for key, found in results.items()} == {"p3": ["p3-1"]}
    with pytest.raises(BadInput, match="'p9': not in the files"):
        read(export, only=["p3", "p9"])


def crashing(assessor, records):
    if records.patient.key == "p1":
        raise ValueError("Mrs Example")
    return True


@pytest.mark.parametrize("options", [{"job": crashing}, {"select": crashing}])
def test_one_patients_crash_stops_nothing_and_quotes_nothing(export, options):
    results, account = read(export, **options)
    assert isinstance(results["p1"], Failed)
    assert results["p1"].why.startswith("our error: ValueError at test_grouping.py:")
    assert "Example" not in results["p1"].why
    assert (account.patients, account.failed) == (4, 1)


def with_process(assessor, records):
    return contents(assessor, records), os.getpid()


def test_several_processes_give_the_same_results_in_the_same_order(tmp_path):
    export = write_export(tmp_path, ward(200))
    one, two = (read(export, with_process, select=IN_HOSPITAL, workers=n)[0] for n in (None, 2))
    assert [(k, v[0]) for k, v in one.items()] == [(k, v[0]) for k, v in two.items()]
    assert len(one) == 100
    assert {process for _, process in one.values()} == {os.getpid()}
    assert os.getpid() not in {process for _, process in two.values()}


def dying(*_):
    os._exit(9)


def test_a_worker_that_dies_fails_the_run(export):
    with pytest.raises(BadInput, match="worker process was killed"):
        read(export, dying, workers=2)


def test_cpu_limits_are_read_from_either_version_of_cgroups(tmp_path):
    limits = {"a/cpu.max": "150000 100000", "a/b/cpu.max": "max 100000"}
    limits |= {"cpu,cpuacct/cpu.cfs_quota_us": "300000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}
    for name, text in limits.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert list(cpu_quotas(tmp_path, "0::/a/b\n")) == [1.5]
    assert list(cpu_quotas(tmp_path, "4:memory:/x\n3:cpu,cpuacct:/docker/1\n")) == [3]
