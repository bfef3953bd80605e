rule_files: [../../deploy/alerts.yml]
tests:
  - name: a healthy worker raises nothing
    interval: 1m
    input_series:
      - {series: lanemeter_kafka_up, values: 1x60}
      - {series: lanemeter_ledger_up, values: 1x60}
      - {series: lanemeter_config_ok, values: 1x60}
      - {series: lanemeter_lag_records, values: 90000-1000x60}
      - {series: lanemeter_calls_total, values: 0+1000x60}
      - {series: lanemeter_unpriced_calls_total, values: 0+5x60}
      - {series: lanemeter_rejects_total, values: 3x60}
      - {series: lanemeter_expired_records_total, values: 0x60}
      - {series: lanemeter_failed_writes_total, values: 2x60}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 1h, exp_samples: []}
  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="lanemeter-worker"}', values: 0x60}
      - {series: lanemeter_kafka_up, values: 0x60}
      - {series: lanemeter_ledger_up, values: 0x60}
      - {series: lanemeter_config_ok, values: 0x60}
      - {series: lanemeter_lag_records, values: 0+1000x60}
      - {series: lanemeter_calls_total, values: 0+1000x60}
      - {series: lanemeter_unpriced_calls_total, values: 0+50x60}
      - {series: lanemeter_rejects_total, values: 0+1x60}
      - {series: lanemeter_expired_records_total, values: 50x60}
      - {series: lanemeter_failed_writes_total, values: 0+1x60}
    promql_expr_test:
      - expr: 'count(ALERTS{alertstate="firing"})'
        eval_time: 1h
        exp_samples: [{labels: "{}", value: 9}]

  - name: only a budget that is exceeded fires
    interval: 1m
    input_series:
      - {series: 'lanemeter_budget_used_ratio{number="1", budget="tenant a", per="day"}', values: 1.2x5}
      - {series: 'lanemeter_budget_used_ratio{number="1", budget="tenant b", per="day"}', values: 1x5}
    alert_rule_test:
      - alertname: LanemeterBudgetExceeded
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, number: "1", budget: tenant a, per: day}
            exp_annotations: {summary: tenant a has spent 120% of its budget for the day.}
