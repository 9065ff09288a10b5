# Prometheus rules, for a scrape job named delirium-cds. Tune the thresholds to your traffic.
groups:
  - name: delirium-cds
    rules:
      - alert: DeliriumCdsDown
        expr: absent(up{job="delirium-cds"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No instance answers. Clinicians may take the lack of a card for a low risk.

      - alert: DeliriumCdsCallsFail
        expr: |
          sum(rate(delirium_cds_requests_total{route=~"patient-view|order-sign", status!="200"}[10m]))
          / sum(rate(delirium_cds_requests_total{route=~"patient-view|order-sign"}[10m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of hook calls are refused or fail. The service's log says why.

      - alert: DeliriumCdsNoCalls
        expr: sum(increase(delirium_cds_requests_total{route=~"patient-view|order-sign"}[6h])) == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: No hook call arrives. Check the proxy, its certificate and the EHR.

      - alert: DeliriumCdsStoreFails
        expr: delirium_cds_store_up == 0 or increase(delirium_cds_store_failures_total[10m]) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The store is failing. Cards go on, but audit records and feedback may be lost.

      - alert: DeliriumCdsChartsUnread
        expr: |
          sum by (part) (rate(delirium_cds_unread_total[30m])) / on () group_left ()
          sum(rate(delirium_cds_requests_total{route=~"patient-view|order-sign"}[30m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.part }} is not read whole in over 10% of calls. Run doctor."

      - alert: DeliriumCdsSlow
        expr: |
          histogram_quantile(0.95, sum by (le) (
            rate(delirium_cds_request_seconds_bucket{route=~"patient-view|order-sign"}[10m]))) > 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One hook call in twenty takes over 2 seconds. The EHR may stop waiting.

      - alert: DeliriumCdsCensusMissing
        expr: max by (client) (delirium_cds_census_missing) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.client }} has no census today. Its worklist shows an old list."

      - alert: DeliriumCdsCensusFailed
        expr: max by (client) (delirium_cds_census_failed) == 1
        labels: {severity: warning}
        annotations:
          summary: "The last census of {{ $labels.client }} failed. doctor says why."

      - alert: DeliriumCdsCensusDamaged
        expr: max by (client) (delirium_cds_census_damage) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The census of {{ $labels.client }} could not use all its data. Run doctor."

      - alert: DeliriumCdsCensusPartial
        expr: max by (client) (delirium_cds_census_partial) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Patients may be missing from the list of {{ $labels.client }}. Run doctor."

      - alert: DeliriumCdsCensusDataOld
        expr: max by (client) (delirium_cds_census_data_age_seconds) > 6 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The export of {{ $labels.client }} is old, so screens and risks are missing."
