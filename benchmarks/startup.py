"""CPU of `assess` on one chart, beside importing numpy and Flask: python -m benchmarks.startup"""

import json
import os
import resource
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from cds_service.web.demo.fixtures import load

ROUNDS = 15
# Tables load on first use, so the chart holds a drug for each of them.
DRUGS = [
    {"coding": [{"system": "http://hl7.org/fhir/sid/ndc", "code": "00591024101"}]},
    {"coding": [{"system": "http://www.whocc.no/atc", "code": "N05CF02"}]},
    {"text": "Ramipril 5 mg"},
]


def cpu_seconds(*arguments: str) -> float:
    # With bytecode, as after an install, and one BLAS thread.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": ""}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    chart = max(load(datetime.now(UTC)), key=lambda bundle: len(bundle["entry"]))
    statement = {"resourceType": "MedicationStatement", "status": "active"}
    chart["entry"] += [{"resource": statement | {"medicationCodeableConcept": d}} for d in DRUGS]
    with TemporaryDirectory() as folder:
        path = Path(folder, "chart.json")
        path.write_text(json.dumps(chart))
        assess = "-m", "cds_service", "assess", str(path), "--surgery", "hip replacement"
        rounds = [
            (cpu_seconds(*assess), cpu_seconds("-c", "import numpy, flask")) for _ in range(ROUNDS)
        ]
    ours, baseline = map(median, zip(*rounds, strict=True))
    print(f"assess {ours:.3f} s, baseline {baseline:.3f} s, ratio {ours / baseline:.2f}")


if __name__ == "__main__":
    main()
