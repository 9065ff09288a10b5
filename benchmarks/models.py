"""What each model adds to an assessment: python -m benchmarks.models"""

import json
import statistics
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from xgboost import XGBClassifier

from cds_service.assess import Assessor
from cds_service.chart.records import Records
from cds_service.config import Config
from cds_service.features.daily import daily_inputs
from cds_service.fhir.decode import decode
from cds_service.fhir.resources import Patient
from cds_service.models import build
from cds_service.models.catalogue import write_model
from cds_service.models.daily import DailyModel
from cds_service.models.importing import imported
from cds_service.models.predictor import Predictor
from cds_service.models.spec import Variable
from cds_service.models.xgboost_json import trees_of_xgboost
from cds_service.terminology.tables import Tables
from tests.support import charts as c
from tests.support.models import KNEE_PICKLE, provenance

ROUTINE = [c.patient(), c.order("total knee replacement"), c.hypertension(), c.drug("ramipril")]
CHARTS = {
    "nothing unknown": [*ROUTINE, c.stated("albumin", 4, unit="g/dL"), c.stated("fall_risk", True)],
    "albumin and fall risk unknown": ROUTINE,
    "only the age known": ROUTINE[:2],
}


def cpu_ms(call, rounds=9, calls=100):
    call()
    times = []
    for _ in range(rounds):
        start = time.process_time()
        for _ in range(calls):
            call()
        times.append((time.process_time() - start) * 1000 / calls)
    return statistics.median(times)


def cards(assessor, page):
    records = Records(page.resources[Patient][0])
    records.add(page)
    return assessor.assess(records).cards


def knee():
    with TemporaryDirectory() as folder:
        write_model(imported("knee", KNEE_PICKLE, Tables()), Path(folder, "knee.json"))
        actives = ("surge-ahead",), ("surge-ahead", "knee")
        assessors = [Assessor(Config(models_dir=folder, models=names)) for names in actives]
    for name, chart in CHARTS.items():
        page = decode(json.dumps(c.bundle(*chart)).encode())
        without, with_it = (cpu_ms(partial(cards, assessor, page)) for assessor in assessors)
        print(f"Knee model, {name}: {with_it - without:.2f} ms more than {without:.2f}")


def daily():
    """Default XGBoost on noise, which grows its trees to their full depth."""
    names, rng = [*daily_inputs()], np.random.default_rng(0)
    rows = rng.normal(size=(1000, len(names)))
    fitted = XGBClassifier(n_jobs=1, max_bin=16).fit(rows, rng.random(len(rows)) < 0.3)
    trees = trees_of_xgboost(bytes(fitted.get_booster().save_raw("json")), names)
    model = build.site_model("daily", [*map(Variable, names)], trees, provenance(), threshold=0.3)
    scorer = DailyModel(Predictor(model), Tables(), None)
    values = dict(zip(names[::2], rows[0].tolist(), strict=False))
    took = cpu_ms(partial(scorer.score_values, values))
    print(f"Daily model, {len(names):,} inputs, {len(trees.trees)} trees: {took:.2f} ms")


if __name__ == "__main__":
    knee()
    daily()
