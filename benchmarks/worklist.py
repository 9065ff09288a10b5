"""The store and the worklist under a large census: python -m benchmarks.worklist"""

import logging
import os
import random
import statistics
import threading
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from cds_service.census.plan import owner_of
from cds_service.fhir.dates import DAY
from cds_service.store.census import Entry, Summary, Ward
from cds_service.store.engines import engine_of
from cds_service.store.runs import writing
from tests.census.hospital import MORNING
from tests.web.worklist.team import team_in

HOSPITAL_BEDS, WARD_BEDS = 1000, 25
# The mean of the MIMIC demo's patients with a daily model, as is the length of the entries below.
FINDINGS = 1800
ROUNDS = 7


def write(service, patients, at):
    draw, wards = random.Random(0), {}
    owner = owner_of(service.config.clients[0])
    with writing(engine_of(service.config.store), owner, at, "") as writer:
        for number in draw.sample(range(patients), patients):
            place = f"Hospital {number // HOSPITAL_BEDS}", f"Ward {number // WARD_BEDS}"
            entry = Entry(f"{number:036}", "raised", draw.random(), reasons=("a reason " * 38,))
            entry.hospital, entry.ward, entry.overdue = *place, number % 3 == 0
            wards.setdefault(place, Ward(*place)).count(entry)
            writer.add(entry, os.urandom(FINDINGS))
        writer.publish(Summary(wards=list(wards.values())))


def hook_writes_during(run, keeper):
    """How long each took, in ms, and how many were lost."""
    thread, waits, lost = threading.Thread(target=run), [], 0
    thread.start()
    while thread.is_alive():
        began = time.monotonic()
        lost += not keeper.is_up()
        waits.append((time.monotonic() - began) * 1000)
        time.sleep(0.01)
    return waits, lost


def cpu_ms(member, **form):
    def once():
        began = time.process_time()
        member.do("view", **form)
        return (time.process_time() - began) * 1000

    return statistics.median(once() for _ in range(ROUNDS))


def measure(patients):
    with TemporaryDirectory(dir="/var/tmp") as folder, team_in(Path(folder)) as team:
        member, service = team.sign_in(), team.service
        write(service, patients, MORNING - DAY)
        waits, lost = hook_writes_during(lambda: write(service, patients, MORNING), service.keeper)
        size = Path(folder, "store.db").stat().st_size / 2 / patients
        ward = {"hospital": "Hospital 0", "ward": "Ward 1"}
        views = [f"{cpu_ms(member, **form):.0f}" for form in ({}, {"overdue": True}, ward)]
        print(
            f"{patients:,} patients: {size:,.0f} bytes each; CPU ms of a view (all, overdue, one "
            f"ward): {', '.join(views)}; {lost} of {len(waits)} writes lost during the run, and "
            f"the slowest took {max(waits):.0f} ms"
        )


if __name__ == "__main__":
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    for count in (1000, 100_000):
        measure(count)
