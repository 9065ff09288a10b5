"""The census's CPU and memory against merely parsing its export: python -m benchmarks.census"""

import argparse
import json
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

ROOT = Path(__file__).parents[1]
DATA = ROOT.parent / "shared" / "data"
EXAMPLE = ROOT / "docs" / "examples" / "mimic"
TARGETS = {"all": 1.5, "tenth": 0.4}
MOST_MB = 300
MOST_GROWTH = 12
# Of the export and of the census's temporary files.
DISK_PER_RESOURCE = 1200
SAMPLE = 5000

BASELINE = """
import json, pathlib, sys
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    with path.open(encoding="utf-8") as lines:
        for line in lines:
            json.loads(line)
"""
SETTINGS = """
models = ["surge-ahead", "daily"]
models_dir = "models"
retention_days = 36500
"""
CLIENT = """
[[clients]]
issuer = "https://ehr.example.org"
jwks_url = "https://ehr.example.org/keys"
fhir_servers = ["https://ehr.example.org/fhir"]
"""


class Cost(NamedTuple):
    # Of all its processes, with the kernel's share.
    cpu: float
    wall: float
    # Of the largest.
    mb: float


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resources", type=int, default=2_000_000, help="at least so many")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--tenfold", action="store_true", help="then ten times as many, once")
    parser.add_argument("--workers", help="for the census; default: as it chooses")
    parser.add_argument("--lean", action="store_true", help="only the types that a census reads")
    parser.add_argument("--folder", type=Path, default=Path("/var/tmp"), help="on a real disk")
    options = parser.parse_args()
    needed = options.resources * (10 if options.tenfold else 1) * DISK_PER_RESOURCE * 1.1
    if shutil.disk_usage(options.folder).free < needed:
        raise SystemExit(f"{options.folder} needs {needed / 1e9:.0f} GB free")
    size, small, holds = measure(options, options.resources, options.rounds)
    if options.tenfold:
        more, large, also = measure(options, size * 99 // 10, 1)
        for case in TARGETS:
            growth = large[case].cpu / small[case].cpu
            print(
                f"{case}: {more / size:.1f} times the resources take {growth:.1f} times the CPU "
                f"(at most {MOST_GROWTH}); {small[case].mb:.0f} MB become {large[case].mb:.0f} MB"
            )
            holds &= also and growth <= MOST_GROWTH
    raise SystemExit(0 if holds else "A target was missed.")


def measure(
    options: argparse.Namespace, size: int, rounds: int
) -> tuple[int, dict[str, Cost], bool]:
    """The export's true size, each case's median cost, and whether the targets hold."""
    with TemporaryDirectory(dir=options.folder) as scratch:
        folder = Path(scratch)
        made, at = apart(prepare, folder, size, options.seed, options.lean)
        given = ["--at", at, *(["--workers", options.workers] if options.workers else [])]
        share = made["resources_of_few"] / made["resources"]
        print(
            f"{made['resources']:,} resources, {made['size'] / 1e9:.2f} GB, {made['patients']:,} "
            f"patients; {made['few']:,} of them hold {share:.1%}"
        )
        costs: dict[str, list[Cost]] = {"baseline": [], "all": [], "tenth": []}
        # As on any morning but the first, the store exists and the code is compiled.
        census(folder, "tenth", given, made["few"])
        for _ in range(rounds):
            costs["baseline"].append(cost_of(["-c", BASELINE, folder / "all"], folder))
            costs["all"].append(census(folder, "all", given, made["patients"]))
            costs["tenth"].append(census(folder, "tenth", given, made["few"]))
        typed = apart(typed_parse, folder / "all")
    usual = {case: Cost(*map(median, zip(*runs, strict=True))) for case, runs in costs.items()}
    baseline, holds = usual.pop("baseline").cpu, True
    each = baseline / made["resources"]
    print(f"json.loads: {baseline:.1f} s of CPU, {each * 1e6:.1f} µs a line")
    print(
        f"fhir.resources, on a sample: {typed * 1e6:.0f} µs a line, {typed / each:.0f} times that"
    )
    for case, (cpu, wall, _) in usual.items():
        mb = max(cost.mb for cost in costs[case])
        print(
            f"{case}: {cpu:.1f} s of CPU, {cpu / baseline:.2f} of the baseline (at most "
            f"{TARGETS[case]}); {wall:.1f} s by the clock; largest process {mb:.0f} MB"
        )
        holds &= cpu / baseline <= TARGETS[case] and mb <= MOST_MB
    return made["resources"], usual, holds


def census(folder: Path, case: str, given: list[str], patients: int) -> Cost:
    """An error must never pass for a fast run."""
    command = ["-m", "cds_service", "census", folder / case, "--config", folder / "config.toml"]
    cost = cost_of([*command, *given, "--keep", "--quiet"], folder)
    scored = apart(scored_in, folder)
    if scored != patients:
        raise SystemExit(f"{scored} of {patients} were scored:\n{(folder / 'log').read_text()}")
    return cost


def cost_of(arguments: list[Any], folder: Path) -> Cost:
    places = {"TMPDIR": str(folder), "PYTHONPYCACHEPREFIX": str(folder / "compiled")}
    began = time.monotonic()
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            [sys.executable, *arguments],
            stdout=log,
            stderr=log,
            cwd=ROOT,
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | places,
        )
        _, status, used = os.wait4(process.pid, 0)
    process.returncode = status
    if status:
        raise SystemExit((folder / "log").read_text())
    return Cost(used.ru_utime + used.ru_stime, time.monotonic() - began, used.ru_maxrss / 976.6)


def apart(function: Callable[..., Any], *arguments: object) -> Any:
    """This process stays small, since its peak memory would be counted as its children's."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def prepare(folder: Path, resources: int, seed: int, lean: bool) -> tuple[dict[str, int], str]:
    from benchmarks import census_export

    shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True)
    classes = f"inpatient_classes = {json.dumps(census_export.CLASSES)}"
    example = re.sub(r"inpatient_classes = .*", classes, (folder / "config.toml").read_text())
    (folder / "config.toml").write_text(SETTINGS + example + CLIENT)
    write_model(folder / "models", seed)
    return vars(census_export.make(DATA, folder, resources, seed, lean)), census_export.AT


def write_model(folder: Path, seed: int) -> None:
    """The paper's learner at its costliest: full trees, on every input. It means nothing."""
    import numpy as np
    from xgboost import XGBClassifier

    from cds_service.features.daily import daily_inputs
    from cds_service.models.build import site_model
    from cds_service.models.spec import Variable
    from cds_service.models.xgboost_json import trees_of_xgboost
    from tests.support.models import install, provenance

    names, random = list(daily_inputs()), np.random.default_rng(seed)
    rows = random.lognormal(2, 2, (3000, len(names)))
    rows[random.random(rows.shape) < 0.5] = np.nan
    fitted = XGBClassifier(max_bin=16).fit(rows, random.random(len(rows)) < 0.3)
    trees = trees_of_xgboost(bytes(fitted.get_booster().save_raw("json")), names)
    model = site_model("daily", [*map(Variable, names)], trees, provenance(), threshold=0.3)
    folder.mkdir()
    install(folder, model)


def scored_in(folder: Path) -> int:
    """Those on the stored list who have the daily model's result."""
    import sqlite3
    from contextlib import closing

    with closing(sqlite3.connect(folder / "delirium.db")) as store:
        (run,) = store.execute("SELECT id FROM census_runs ORDER BY began DESC").fetchone()
        entries = store.execute("SELECT entry FROM census_entries WHERE run = ?", [run])
        return sum(bool(json.loads(entry).get("daily")) for (entry,) in entries)


def typed_parse(folder: Path) -> float:
    """CPU seconds a line. Each file gives its share of the sample."""
    from contextlib import suppress
    from itertools import islice

    from fhir.resources.R4B import get_fhir_model_class

    total, spent, count = sum(file.stat().st_size for file in folder.iterdir()), 0.0, 0
    for path in folder.iterdir():
        kind = get_fhir_model_class(path.name.partition(".")[0])
        with path.open("rb") as file:
            lines = list(islice(file, 1 + SAMPLE * path.stat().st_size // total))
        # The first is not timed: it loads the classes.
        for number, line in enumerate(lines):
            began = time.process_time()
            with suppress(ValueError):
                kind.model_validate_json(line)
            spent += (time.process_time() - began) * (number > 0)
        count += len(lines) - 1
    return spent / count


if __name__ == "__main__":
    main()
