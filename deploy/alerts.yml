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
        expr: max by (job, schema, consumer, cause) (inorder_parked{cause=~"failed|gap"}) > 0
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

      - alert: InorderConflict
        expr: max by (job, schema, consumer) (inorder_parked{cause="conflict"}) > 0
        labels: {severity: critical}
        annotations:
          summary: Consumer {{ $labels.consumer }} has met two producers of one aggregate.
          runbook_url: https://github.com/inorder/inorder/blob/main/docs/runbook.md#conflict

      - alert: InorderEventsUnhandled
        expr: max by (job, schema, consumer) (inorder_parked{cause="unhandled"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Consumer {{ $labels.consumer }} has had no handler for some events for 10 minutes.
          runbook_url: https://github.com/inorder/inorder/blob/main/docs/runbook.md#unhandled-events

      - alert: InorderRecordsSetAside
        expr: max by (job, schema, consumer) (inorder_set_aside) > 0
        labels: {severity: warning}
        annotations:
          summary: Consumer {{ $labels.consumer }} has met records that are not events.
          runbook_url: https://github.com/inorder/inorder/blob/main/docs/runbook.md#records-set-aside

      - alert: InorderConsumerAbsent
        expr: max by (job, schema, consumer, topic) (inorder_consumer_replicas) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of consumer {{ $labels.consumer }} reads {{ $labels.topic }}.
          runbook_url: https://github.com/inorder/inorder/blob/main/docs/runbook.md#consumer-absent

      - alert: InorderConsumerStalled
        expr: max by (job, schema, consumer, topic) (inorder_consumer_stalled_seconds) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Slow handlers hold all the transactions of a replica of consumer {{ $labels.consumer }}.
          runbook_url: https://github.com/inorder/inorder/blob/main/docs/runbook.md#consumer-stalled

      - alert: InorderConsumerBehind
        expr: max by (job, schema, consumer, topic) (inorder_consumer_behind_seconds and inorder_consumer_replicas > 0) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Consumer {{ $labels.consumer }} is {{ $value | humanizeDuration }} behind on {{ $labels.topic }}.
          runbook_url: https://github.com/inorder/inorder/blob/main/docs/runbook.md#consumer-behind

      - alert: InorderConsumerNearRetention
        expr: max by (job, schema, consumer, topic) (inorder_consumer_behind_seconds / inorder_consumer_retention_seconds) > 0.5
        labels: {severity: critical}
        annotations:
          summary: Consumer {{ $labels.consumer }} is behind by over half the retention of {{ $labels.topic }}.
          runbook_url: https://github.com/inorder/inorder/blob/main/docs/runbook.md#consumer-behind

      - alert: InorderRecordsMissed
        expr: max by (job, schema, consumer) (inorder_consumer_losses) > 0
        labels: {severity: critical}
        annotations:
          summary: Consumer {{ $labels.consumer }} has missed records.
          runbook_url: https://github.com/inorder/inorder/blob/main/docs/runbook.md#missed-records

      - alert: InorderSagasOverdue
        expr: max by (job, schema, definition) (inorder_sagas_overdue) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: No engine is advancing some sagas of {{ $labels.definition }}.
          runbook_url: https://github.com/inorder/inorder/blob/main/docs/runbook.md#stuck-saga

      - alert: InorderWALRetained
        expr: max by (job, schema) (inorder_wal_retained_bytes) > 2^30
        labels: {severity: critical}
        annotations:
          summary: A relay's slot retains over 1 GiB of WAL.
          runbook_url: https://github.com/inorder/inorder/blob/main/docs/runbook.md#wal-retained

      - alert: InorderUnhealthy
        # Every problem of the status ends up here, whether or not a rule above has fired for it.
        expr: max by (job, schema, code) (inorder_problems) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "`inorder status` has shown the problem {{ $labels.code }} for 15 minutes."
          runbook_url: https://github.com/inorder/inorder/blob/main/docs/runbook.md#any-other-problem
