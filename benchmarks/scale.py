"""How a call's cost grows with the chart, and with a slow server: python -m benchmarks.scale"""

import json
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import cases, measure, servers
from benchmarks.hooks import DATA, templates_of
from benchmarks.tokens import Signer
from tests.support.mock_fhir import MockFhir

REPLY_SECONDS = 0.1
PLAN = measure.Plan(rounds=5, batch_seconds=1, limit_seconds=200)


def main() -> None:
    signer = Signer("RS384")
    with (
        TemporaryDirectory() as scratch,
        MockFhir() as slow,
        servers.ours(Path(scratch), signer, slow.base) as ours,
    ):
        built = cases.build(
            DATA / "synthea-2019", templates_of(ours, signer), 1, (30, 5000, 50_000)
        )
        samples = measure.run([ours], [case for case in built if case.size > 30], signer, PLAN)
        for hook in cases.HOOKS:
            small, large = (median(samples[hook, size, "ours"]) for size in (5000, 50_000))
            print(
                f"{hook}: {small * 1000:.0f} ms, {large * 1000:.0f} ms, {large / small:.1f} times"
            )
        print(f"The worker's RSS afterwards: {ours.worker_rss() / 1e6:.0f} MB")
        seconds = _without_prefetch(ours, signer, slow, built[0])
        print(
            f"Without prefetch, at {REPLY_SECONDS * 1000:.0f} ms a reply: {seconds * 1000:.0f} ms"
        )


def _without_prefetch(
    ours: servers.Server, signer: Signer, slow: MockFhir, case: cases.Case
) -> float:
    request = json.loads(case.body(0)) | {"fhirServer": slow.base}
    for key, resource in request.pop("prefetch").items():
        path = f"Patient/{resource['id']}" if key == "patient" else key[0].upper() + key[1:-1]
        slow.replies[path] = lambda _, resource=resource: time.sleep(REPLY_SECONDS) or resource
    alone = cases.Case(case.hook, case.size, (json.dumps(request).encode(),))
    times = []
    with servers.connect() as session:
        for turn in range(21):
            began = time.perf_counter()
            measure.call(session, ours, alone, signer, turn)
            times.append(time.perf_counter() - began)
    return median(times)


if __name__ == "__main__":
    main()
