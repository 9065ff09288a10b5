"""Measures `train`: python -m benchmarks.train [mimic] [shuffled] [simulated] [scale]"""

import gzip
import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from cds_service import config
from cds_service.assess import Assessor
from cds_service.batch.run import Batch
from cds_service.cli.loading import collect
from cds_service.study.fitting import training
from cds_service.study.inputs import candidates
from cds_service.study.outcomes import Outcomes
from cds_service.study.plan import Plan
from cds_service.study.reading import Reader, cohort_of
from tests.support.needs import ROOT, SHARED
from tests.support.simulated import COHORTS, simulate

MIMIC, CONFIG = SHARED / "data/mimic-iv-demo", ROOT / "docs/examples/mimic/config.toml"
_ID = re.compile(rb'("id": ?"|"reference": ?"\w+/)')


def train(folder: Path, *arguments: object) -> dict:
    """Its metrics.json, with the CPU seconds and the peak memory of its one process."""
    line = [sys.executable, "-m", "cds_service", "train", *map(str, arguments), "--workers", "1"]
    with subprocess.Popen([*line, "--out", folder / "out"], stdout=subprocess.DEVNULL) as process:
        _, status, used = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("train failed")
    cost = {"seconds": used.ru_utime + used.ru_stime, "mb": used.ru_maxrss / 1024}
    return json.loads((folder / "out/metrics.json").read_text()) | cost


def mimic(folder: Path) -> None:
    found = train(folder, "daily", MIMIC, "--config", CONFIG, "--repeats", 10)
    print(f"{found['n']} days, {found['events']} positive, in {found['patients']} patients")
    for one in [{"name": "The whole procedure"} | found, *found["learners"]]:
        low, high = one["intervals"]["auroc"]
        chosen = f"chosen in {one['chosen_in']:.0%}" if "chosen_in" in one else ""
        print(f"{one['name']:<28}{one['auroc']:.3f}  {low:.2f} to {high:.2f}  {chosen}")
    for one in found["populations"]:
        print(f"{one['population']:<28}{one['auroc']:.3f}  last screen {one['baseline_auroc']:.3f}")
    print("Unfit:", *found["unfit"])


def shuffled(_: Path) -> None:
    site = Assessor(config.load(CONFIG))
    inputs = candidates("daily", site.terms)
    reader = Reader("daily", tuple(inputs), Outcomes("daily", "screen"))
    cohort = cohort_of(reader, inputs, collect(Batch(site, reader, workers=1), [MIMIC]))
    for seed in range(3):
        outcomes = np.random.default_rng(seed).permutation(cohort.y).tolist()
        cases = [replace(case, delirium=y) for case, y in zip(cohort.cases, outcomes, strict=True)]
        found = training.train(
            replace(cohort, cases=cases), Plan(repeats=1), training.learners_of("daily"), {}
        )
        print(f"Shuffle {seed}: AUROC {found.figures['auroc']:.3f}")


def simulated(folder: Path) -> None:
    (settings := folder / "site.toml").write_text('timezone = "UTC"')
    for recipe in COHORTS:
        cohort = simulate(recipe, 2000, seed=1)
        found = train(folder, recipe, cohort.write(folder / "cohort.ndjson"), "--config", settings)
        paper = next(one for one in found["learners"] if one["role"] == "paper")
        print(
            f"{recipe:<16}true {cohort.auroc:.3f}  held out {found['auroc']:.3f}  "
            f"paper's learner {paper['auroc']:.3f}  export {found['export_difference']:.0e}  "
            f"{found['seconds']:.0f} s"
        )


def scale(folder: Path) -> None:
    """Copies of a patient fall in different folds, so the larger run's AUROC means nothing."""
    (export := folder / "ten").mkdir()
    for file in MIMIC.glob("*.ndjson.gz"):
        # In pieces, since this process's peak memory is counted as its children's.
        with gzip.open(file) as source, gzip.open(export / file.name, "wb", 1) as copies:
            while text := b"".join(source.readlines(2**20)):
                copies.writelines(_ID.sub(rb"\g<1>c%d-" % copy, text) for copy in range(10))
    runs = [train(folder, "daily", path, "--config", CONFIG) for path in (MIMIC, export)]
    for found in runs:
        print(f"{found['n']:>6,} days: {found['seconds']:.0f} s of CPU, {found['mb']:.0f} MB")
    print(f"Ratio: {runs[1]['seconds'] / runs[0]['seconds']:.1f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (mimic, shuffled, simulated, scale)}
    for name in sys.argv[1:] or parts:
        with TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
