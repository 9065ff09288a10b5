"""Server CPU per answer in the app, beside a hook call: python -m benchmarks.app"""

import itertools
import json
import logging
import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import psutil

from benchmarks import cases, checks, servers
from benchmarks.hooks import DATA
from tests.servers.service import Service
from tests.support.ehr import Signer
from tests.web.app.clinic import Clinic, Visit, smart_ehr, with_app

# Given one after the other, as a clinician would. The first brings two what-ifs.
ANSWERS = {"surgery_minutes": "180", "asa_class": "3", "moca_memory": "2", "frailty": "5"}
_BATCH_SECONDS = 0.5


@click.command(context_settings={"show_default": True})
@click.option("--data", default="synthea-2019", help="A set in ../shared/data, or a folder.")
@click.option("--seed", default=1, help="Chooses the charts.")
@click.option("--rounds", default=7, type=click.IntRange(1))
def main(data: str, seed: int, rounds: int) -> None:
    """Measure an answer and a patient-view call with full prefetch, on one `serve`."""
    source = Path(data) if Path(data).is_dir() else DATA / data
    if not source.is_dir():
        raise click.BadParameter(f"{source} is not a folder", param_hint="--data")
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    click.echo("| Resources | Hook call, ms | Answer, ms | Ratio: median (least to most) |")
    click.echo("| ---: | ---: | ---: | ---: |")
    with _serving() as (service, clinic):
        process = psutil.Process(service.process.pid)
        cpu = servers.Server("ours", process, service.url, "", checks.ours).cpu_seconds
        for case in cases.build(source, service.templates()["patient-view"], seed, cases.SIZES):
            if case.hook == "patient-view":
                pairs = _measure(service, clinic, case, cpu, rounds)
                hook, answer = (1000 * statistics.median(side) for side in zip(*pairs, strict=True))
                ratios = sorted(answered / called for called, answered in pairs)
                spread = f"{statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
                click.echo(f"| {case.size:,} | {hook:.2f} | {answer:.2f} | {spread} |")


@contextmanager
def _serving() -> Iterator[tuple[Service, Clinic]]:
    with TemporaryDirectory() as folder:
        service = Service(Path(folder))
        # The kind of token that is quickest to check, so the hook call is at its cheapest.
        service.signer = Signer(algorithm="RS384")
        Path(folder, "keys.json").write_text(service.signer.jwks)
        with smart_ehr(service.url) as ehr:
            with_app(service, ehr)
            with service.serving():
                yield service, Clinic(service.url, ehr, service.signer)


def _measure(
    service: Service, clinic: Clinic, case: cases.Case, cpu: Callable[[], float], rounds: int
) -> list[tuple[float, float]]:
    """Seconds per hook call and per answer, in each round."""
    visits = [_visit(clinic, json.loads(body)) for body in case.bodies]
    requests_before = len(clinic.ehr.seen)
    with servers.connect() as http:

        def calls() -> int:
            for turn in range(len(visits)):
                reply = service.post("patient-view", session=http, data=case.body(turn))
                if problem := checks.ours(reply.json()["cards"], case.size):
                    raise SystemExit(problem)
            return len(visits)

        def answers() -> int:
            for visit in visits:
                visit.http, visit.form["typed"] = http, {}
                for name, value in ANSWERS.items():
                    if name not in visit.do("view", **{name: value}).form["typed"]:
                        raise SystemExit("an answer was not taken")
            return len(visits) * len(ANSWERS)

        # The first round warms up.
        pairs = [(_cost(calls, cpu), _cost(answers, cpu)) for _ in range(rounds + 1)][1:]
    if len(clinic.ehr.seen) > requests_before:
        raise SystemExit("the chart was fetched again")
    return pairs


def _visit(clinic: Clinic, request: dict) -> Visit:
    patient = request["prefetch"].pop("patient")
    entries = itertools.chain(*(found.get("entry", ()) for found in request["prefetch"].values()))
    clinic.ehr.chart = [patient, *(entry["resource"] for entry in entries)]
    visit = clinic.visit(patient=patient["id"])
    if "could not be read" in visit.text().lower():
        raise SystemExit("part of the chart could not be read")
    return visit


def _cost(work: Callable[[], int], cpu: Callable[[], float]) -> float:
    count, before = 0, cpu()
    while (spent := cpu() - before) < _BATCH_SECONDS:
        count += work()
    return spent / count


if __name__ == "__main__":
    main()
