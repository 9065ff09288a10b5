"""The alert rules, evaluated by promtool on the series that the service exports."""

import pytest
import yaml

from cds_service.hooks.metrics import Metrics
from tests.deploy.tools import DEPLOY, run, tool

RULES = DEPLOY / "alerts.yaml"
UP = 'up{job="delirium-cds"}'
CALLS = 'delirium_cds_requests_total{route="patient-view",status="%d"}'
SECONDS = 'delirium_cds_request_seconds_bucket{le="%s",route="patient-view"}'
CENSUS = 'delirium_cds_census_%s{client="a"}'
STILL, ONE, RISING = "0x120", "1x120", "0+10x120"
WELL = {UP: ONE, "delirium_cds_store_up": ONE, CALLS % 200: RISING}
WELL |= {SECONDS % bound: RISING for bound in ("2.0", "4.0", "+Inf")}
WELL |= {CENSUS % name: STILL for name in ("missing", "failed", "damage")}


@pytest.mark.parametrize(
    ("change", "alerts"),
    [
        ({}, []),
        ({UP: STILL}, ["Down"]),
        ({UP: "_"}, ["Down"]),
        ({CALLS % 401: RISING}, ["CallsFail"]),
        ({CALLS % 200: STILL}, ["NoCalls"]),
        ({"delirium_cds_store_up": STILL}, ["StoreFails"]),
        ({'delirium_cds_store_failures_total{lost="audit"}': RISING}, ["StoreFails"]),
        ({'delirium_cds_unread_total{part="Condition"}': RISING}, ["ChartsUnread"]),
        ({SECONDS % "2.0": STILL}, ["Slow"]),
        ({CENSUS % "missing": ONE}, ["CensusMissing"]),
        ({CENSUS % "failed": ONE}, ["CensusFailed"]),
        ({CENSUS % "damage": ONE}, ["CensusDamaged"]),
        ({CENSUS % "partial": ONE}, ["CensusPartial"]),
        ({CENSUS % "data_age_seconds": "30000x120"}, ["CensusDataOld"]),
    ],
)
def test_each_fault_raises_its_alert_and_no_other(change, alerts, tmp_path):
    series = WELL | change
    metrics = Metrics([])
    for gauge in metrics.census.values():
        gauge.labels("a")
    exported = {line.split()[0] for line in metrics.text().decode().splitlines()}
    assert series.keys() - exported == {UP}
    firing = {
        "expr": 'group by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "2h",
        "exp_samples": [{"labels": f'{{alertname="DeliriumCds{a}"}}', "value": 1} for a in alerts],
    }
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [firing],
    }
    (tmp_path / "test.yaml").write_text(yaml.dump({"rule_files": [str(RULES)], "tests": [test]}))
    run(tool("promtool"), "test", "rules", tmp_path / "test.yaml")
