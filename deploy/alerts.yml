# Prometheus rules. Scrape the workers as the job lanemeter-worker, and `serve` as lanemeter-collector.
groups:
  - name: lanemeter
    rules:
      - alert: LanemeterNoWorker
        expr: absent(lanemeter_kafka_up == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker is reading the topic. Events wait in Kafka until its retention removes them.

      - alert: LanemeterProcessDown
        expr: up{job=~"lanemeter.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Its last log line says why it stopped."

      - alert: LanemeterLedgerDown
        expr: lanemeter_ledger_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to ClickHouse, and keeps trying."

      - alert: LanemeterFallingBehind
        expr: min_over_time(lanemeter_lag_records[15m]) > 1000 and deriv(lanemeter_lag_records[15m]) >= 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is behind and not catching up. Add workers."

      - alert: LanemeterRecordsExpired
        # Not `increase`: the count rises as a worker starts, before its first scrape.
        expr: lanemeter_expired_records_total > 0
        labels: {severity: critical}
        annotations:
          summary: Kafka removed records before they were read. Send those events again, then restart the worker.

      - alert: LanemeterCollectorRefusing
        expr: rate(lanemeter_failed_writes_total[5m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} answers 503, so senders are holding their events."

      - alert: LanemeterUnpricedCalls
        expr: sum(rate(lanemeter_unpriced_calls_total[1h])) / sum(rate(lanemeter_calls_total[1h])) > 0.01
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls have no cost. Run `lanemeter gaps`."

      - alert: LanemeterRejects
        expr: sum(increase(lanemeter_rejects_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Some input was not events. The view `rejects` has each place and reason.

      - alert: LanemeterConfigRefused
        expr: lanemeter_config_ok == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused the changed configuration, and prices with the one before."

      - alert: LanemeterBudgetExceeded
        expr: max by (number, budget, per) (lanemeter_budget_used_ratio) > 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.budget }} has spent {{ $value | humanizePercentage }} of its budget for the {{ $labels.per }}."
