# Prometheus rules for inorder. docs/signals.md describes the metrics.
#
# Every replica reports the same database-wide gauges, so the rules take their
# maximum. They tell databases apart by job: give each database a job of its own.
groups:
  - name: inorder
    rules:
      - alert: InorderNoRelay
        # The gauges usually come from the relays, so their silence counts too.
        expr: |
          max by (job, schema) (inorder_relays) == 0
          or (max by (job, schema) (last_over_time(inorder_status_up[1d])) unless max by (job, schema) (inorder_status_up))
          or absent_over_time(inorder_status_up[1d])
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No relay is alive, or none can be scraped.
          runbook_url: https://github.com/inorder/inorder/blob/main/docs/runbook.md#no-live-relay

      - alert: InorderStatusUnreadable
        expr: max by (job, schema) (inorder_status_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The database cannot be read, so the other alerts are blind.
          runbook_url: https://github.com/inorder/inorder/blob/main/docs/runbook.md#status-unreadable

      - alert: InorderBacklogHigh
        expr: max by (job, schema) (inorder_backlog) > 1000
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize }} events wait to be published."
          runbook_url: https://github.com/inorder/inorder/blob/main/docs/runbook.md#backlog-high-or-growing

      - alert: InorderBacklogGrowing
        # A fall in any minute starts the 5 again. The age spares a load that rises and is kept up with.
        expr: |
          max by (job, schema) (inorder_backlog) > max by (job, schema) (inorder_backlog offset 1m)
          and max by (job, schema) (inorder_backlog_oldest_seconds) > 2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The backlog has grown for 5 minutes.
          runbook_url: https://github.com/inorder/inorder/blob/main/docs/runbook.md#backlog-high-or-growing

      - alert: InorderLagHigh
        expr: histogram_quantile(0.99, sum by (job, schema, le) (rate(inorder_relay_lag_seconds_bucket[2m]))) > 2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: More than 1% of events take over 2 s to be published.
          runbook_url: https://github.com/inorder/inorder/blob/main/docs/runbook.md#publish-lag

      - alert: InorderEventWaiting
        # Lag counts only what is published, and one held event is no backlog.
        expr: max by (job, schema) (inorder_backlog_oldest_seconds) > 300
        labels: {severity: warning}
        annotations:
          summary: An event has waited for over 5 minutes.
          runbook_url: https://github.com/inorder/inorder/blob/main/docs/runbook.md#backlog-high-or-growing

      - alert: InorderDeadLetter
        expr: max by (job, schema) (inorder_dead_letters) > 0
        labels: {severity: critical}
        annotations:
          summary: A dead letter holds its aggregate until it is retried or skipped.
          runbook_url: https://github.com/inorder/inorder/blob/main/docs/runbook.md#dead-letter

      - alert: InorderFork
        expr: max by (job, schema, consumer) (inorder_parked{cause="fork"}) > 0
        labels: {severity: critical}
        annotations:
          summary: Consumer {{ $labels.consumer }} has met two histories of one aggregate.
          runbook_url: https://github.com/inorder/inorder/blob/main/docs/runbook.md#fork

      - alert: InorderEventsParked
        expr: max by (job, schema, consumer, cause) (inorder_parked{cause!="fork"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Consumer {{ $labels.consumer }} has had events parked for 10 minutes.
          runbook_url: https://github.com/inorder/inorder/blob/main/docs/runbook.md#failing-handler

      - alert: InorderSagaStuck
        expr: max by (job, schema, definition) (inorder_sagas{status="stuck"}) > 0
        labels: {severity: critical}
        annotations:
          summary: A saga of {{ $labels.definition }} is stuck until it is resumed.
          runbook_url: https://github.com/inorder/inorder/blob/main/docs/runbook.md#stuck-saga

      - alert: InorderReconciliationDifference
        # The second half is for a relay that found strays before its first scrape.
        expr: |
          sum by (job, schema) (
            increase(inorder_reconciliation_difference_total[1h]) > 0
            or (inorder_reconciliation_difference_total unless last_over_time(inorder_reconciliation_difference_total[1d] offset 1h))
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Within the last hour, reconciliation found events that the relays had passed by.
          runbook_url: https://github.com/inorder/inorder/blob/main/docs/runbook.md#reconciliation-difference
