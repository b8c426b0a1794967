# Run with: promtool test rules deploy/alerts_test.yml
#
# Series have a sample a minute. Each check names every alert that fires at that
# time, so a check with no samples shows that all are quiet.
rule_files: [alerts.yml]
tests:
  - name: the last relay leaves while an application still reports
    interval: 1m
    input_series:
      - {series: 'inorder_status_up', values: 1x200}
      - {series: 'inorder_relays', values: 2 1 0 1 0 0 1}
    promql_expr_test:
      - {expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 3m}
      - {expr: *firing, eval_time: 5m, exp_samples: [{labels: '{alertname="InorderNoRelay"}', value: 1}]}
      - {expr: *firing, eval_time: 6m}

  - name: the only reporter dies
    interval: 1m
    input_series:
      - {series: 'inorder_status_up', values: 1 1 1 stale _ _ 1}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m}
      - {expr: *firing, eval_time: 4m, exp_samples: [{labels: '{alertname="InorderNoRelay"}', value: 1}]}
      - {expr: *firing, eval_time: 6m}

  - name: one of two reporters dies
    interval: 1m
    input_series:
      - {series: 'inorder_status_up{instance="a"}', values: 1 stale}
      - {series: 'inorder_status_up{instance="b"}', values: 1x9}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m}

  - name: one database of two falls silent
    interval: 1m
    input_series:
      - {series: 'inorder_status_up{job="a"}', values: 1 stale}
      - {series: 'inorder_status_up{job="b"}', values: 1x9}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m}
      - {expr: *firing, eval_time: 9m, exp_samples: [{labels: '{alertname="InorderNoRelay"}', value: 1}]}

  - name: nothing was ever scraped
    interval: 1m
    input_series:
      - {series: 'inorder_relay_attempts_total', values: 0x9}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m, exp_samples: [{labels: '{alertname="InorderNoRelay"}', value: 1}]}

  - name: no replica can read the database
    interval: 1m
    input_series:
      - {series: 'inorder_status_up{instance="a"}', values: 1 0x9}
      - {series: 'inorder_status_up{instance="b"}', values: 1 1 1 1 0 0 1}
    promql_expr_test:
      - {expr: *firing, eval_time: 3m}
      - {expr: *firing, eval_time: 5m, exp_samples: [{labels: '{alertname="InorderStatusUnreadable"}', value: 1}]}
      - {expr: *firing, eval_time: 6m}

  - name: the backlog is above 1,000, which replicas do not add up to
    interval: 1m
    input_series:
      - {series: 'inorder_status_up', values: 1x200}
      - {series: 'inorder_backlog{instance="a"}', values: 1000x4 1001x4 0}
      - {series: 'inorder_backlog{instance="b"}', values: 1000x4 1001x4 0}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m}
      - {expr: *firing, eval_time: 6m}
      - {expr: *firing, eval_time: 7m, exp_samples: [{labels: '{alertname="InorderBacklogHigh"}', value: 1}]}
      - {expr: *firing, eval_time: 10m}

  - name: a small backlog grows
    interval: 1m
    input_series:
      - {series: 'inorder_status_up', values: 1x200}
      - {series: 'inorder_backlog', values: 0+10x7 60}
      - {series: 'inorder_backlog_oldest_seconds', values: 0+20x8}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m}
      - {expr: *firing, eval_time: 6m, exp_samples: [{labels: '{alertname="InorderBacklogGrowing"}', value: 1}]}
      - {expr: *firing, eval_time: 8m}

  - name: the load rises, and the relays keep up
    interval: 1m
    input_series:
      - {series: 'inorder_status_up', values: 1x200}
      - {series: 'inorder_backlog', values: 0+10x9}
      - {series: 'inorder_backlog_oldest_seconds', values: 0.1x9}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m}

  - name: 2% of events are slow
    interval: 1m
    input_series:
      - {series: 'inorder_status_up', values: 1x200}
      - {series: 'inorder_relay_lag_seconds_bucket{le="2"}', values: 0+980x9}
      - {series: 'inorder_relay_lag_seconds_bucket{le="5"}', values: 0+1000x9}
      - {series: 'inorder_relay_lag_seconds_bucket{le="+Inf"}', values: 0+1000x9}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m}
      - {expr: *firing, eval_time: 8m, exp_samples: [{labels: '{alertname="InorderLagHigh"}', value: 1}]}

  - name: 0.5% of events are slow
    interval: 1m
    input_series:
      - {series: 'inorder_status_up', values: 1x200}
      - {series: 'inorder_relay_lag_seconds_bucket{le="2"}', values: 0+995x9}
      - {series: 'inorder_relay_lag_seconds_bucket{le="5"}', values: 0+1000x9}
      - {series: 'inorder_relay_lag_seconds_bucket{le="+Inf"}', values: 0+1000x9}
    promql_expr_test:
      - {expr: *firing, eval_time: 8m}

  - name: one event is held
    interval: 1m
    input_series:
      - {series: 'inorder_status_up', values: 1x200}
      - {series: 'inorder_backlog', values: 1x7}
      - {series: 'inorder_backlog_oldest_seconds', values: 0+60x6 0}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m}
      - {expr: *firing, eval_time: 6m, exp_samples: [{labels: '{alertname="InorderEventWaiting"}', value: 1}]}
      - {expr: *firing, eval_time: 7m}

  - name: a dead letter
    interval: 1m
    input_series:
      - {series: 'inorder_status_up', values: 1x200}
      - {series: 'inorder_dead_letters', values: 0 1 0}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m}
      - {expr: *firing, eval_time: 1m, exp_samples: [{labels: '{alertname="InorderDeadLetter"}', value: 1}]}
      - {expr: *firing, eval_time: 2m}

  - name: a fork
    interval: 1m
    input_series:
      - {series: 'inorder_status_up', values: 1x200}
      - {series: 'inorder_parked{consumer="c", cause="gap"}', values: 3x2}
      - {series: 'inorder_parked{consumer="c", cause="fork"}', values: 0 1 0}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m}
      - {expr: *firing, eval_time: 1m, exp_samples: [{labels: '{alertname="InorderFork"}', value: 1}]}
      - {expr: *firing, eval_time: 2m}

  - name: a handler keeps failing
    interval: 1m
    input_series:
      - {series: 'inorder_status_up', values: 1x200}
      - {series: 'inorder_parked{consumer="c", cause="failed"}', values: 1x10 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m}
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="InorderEventsParked"}', value: 1}]}
      - {expr: *firing, eval_time: 11m}

  - name: a stuck saga
    interval: 1m
    input_series:
      - {series: 'inorder_status_up', values: 1x200}
      - {series: 'inorder_sagas{definition="d", status="running"}', values: 9x2}
      - {series: 'inorder_sagas{definition="d", status="stuck"}', values: 0 1 0}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m}
      - {expr: *firing, eval_time: 1m, exp_samples: [{labels: '{alertname="InorderSagaStuck"}', value: 1}]}
      - {expr: *firing, eval_time: 2m}

  - name: reconciliation finds strays
    interval: 1m
    input_series:
      - {series: 'inorder_status_up', values: 1x200}
      - {series: 'inorder_reconciliation_difference_total', values: 0x70 3x100}
    promql_expr_test:
      - {expr: *firing, eval_time: 30m}
      - {expr: *firing, eval_time: 70m}
      - {expr: *firing, eval_time: 72m, exp_samples: [{labels: '{alertname="InorderReconciliationDifference"}', value: 1}]}
      - {expr: *firing, eval_time: 135m}

  - name: it finds them before the first scrape
    interval: 1m
    input_series:
      - {series: 'inorder_status_up', values: 1x200}
      - {series: 'inorder_reconciliation_difference_total', values: _ _ 3x100}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m}
      - {expr: *firing, eval_time: 3m, exp_samples: [{labels: '{alertname="InorderReconciliationDifference"}', value: 1}]}
      - {expr: *firing, eval_time: 65m}

  - name: InorderConflict fires, and ends
    interval: 1m
    input_series:
      - {series: 'inorder_status_up', values: 1x200}
      - {series: 'inorder_parked{consumer="c", cause="conflict"}', values: 0 1 0}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m}
      - {expr: *firing, eval_time: 1m, exp_samples: [{labels: '{alertname="InorderConflict"}', value: 1}]}
      - {expr: *firing, eval_time: 2m}

  - name: InorderEventsUnhandled fires, and ends
    interval: 1m
    input_series:
      - {series: 'inorder_status_up', values: 1x200}
      - {series: 'inorder_parked{consumer="c", cause="unhandled"}', values: 0 1x10 0}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m}
      - {expr: *firing, eval_time: 11m, exp_samples: [{labels: '{alertname="InorderEventsUnhandled"}', value: 1}]}
      - {expr: *firing, eval_time: 12m}

  - name: InorderRecordsSetAside fires, and ends
    interval: 1m
    input_series:
      - {series: 'inorder_status_up', values: 1x200}
      - {series: 'inorder_set_aside{consumer="c"}', values: 0 1 0}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m}
      - {expr: *firing, eval_time: 1m, exp_samples: [{labels: '{alertname="InorderRecordsSetAside"}', value: 1}]}
      - {expr: *firing, eval_time: 2m}

  - name: InorderConsumerAbsent fires, and ends
    interval: 1m
    input_series:
      - {series: 'inorder_status_up', values: 1x200}
      - {series: 'inorder_consumer_replicas{consumer="c"}', values: 1 0x2 1}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m}
      - {expr: *firing, eval_time: 3m, exp_samples: [{labels: '{alertname="InorderConsumerAbsent"}', value: 1}]}
      - {expr: *firing, eval_time: 4m}

  - name: InorderConsumerStalled fires, and ends
    interval: 1m
    input_series:
      - {series: 'inorder_status_up', values: 1x200}
      - {series: 'inorder_consumer_stalled_seconds{consumer="c"}', values: 0 9x1 0}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m}
      - {expr: *firing, eval_time: 2m, exp_samples: [{labels: '{alertname="InorderConsumerStalled"}', value: 1}]}
      - {expr: *firing, eval_time: 3m}

  - name: InorderConsumerBehind fires, and ends
    interval: 1m
    input_series:
      - {series: 'inorder_status_up', values: 1x200}
      - {series: 'inorder_consumer_behind_seconds{consumer="c"}', values: 60 61x5 60}
      - {series: 'inorder_consumer_replicas{consumer="c"}', values: 1 1x5 1}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m}
      - {expr: *firing, eval_time: 6m, exp_samples: [{labels: '{alertname="InorderConsumerBehind"}', value: 1}]}
      - {expr: *firing, eval_time: 7m}

  - name: InorderConsumerNearRetention fires, and ends
    interval: 1m
    input_series:
      - {series: 'inorder_status_up', values: 1x200}
      - {series: 'inorder_consumer_behind_seconds{consumer="c"}', values: 50 51 50}
      - {series: 'inorder_consumer_retention_seconds{consumer="c"}', values: 100 100 100}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m}
      - {expr: *firing, eval_time: 1m, exp_samples: [{labels: '{alertname="InorderConsumerNearRetention"}', value: 1}]}
      - {expr: *firing, eval_time: 2m}

  - name: InorderRecordsMissed fires, and ends
    interval: 1m
    input_series:
      - {series: 'inorder_status_up', values: 1x200}
      - {series: 'inorder_consumer_losses{consumer="c"}', values: 0 1 0}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m}
      - {expr: *firing, eval_time: 1m, exp_samples: [{labels: '{alertname="InorderRecordsMissed"}', value: 1}]}
      - {expr: *firing, eval_time: 2m}

  - name: InorderSagasOverdue fires, and ends
    interval: 1m
    input_series:
      - {series: 'inorder_status_up', values: 1x200}
      - {series: 'inorder_sagas_overdue{definition="d"}', values: 0 1x2 0}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m}
      - {expr: *firing, eval_time: 3m, exp_samples: [{labels: '{alertname="InorderSagasOverdue"}', value: 1}]}
      - {expr: *firing, eval_time: 4m}

  - name: InorderWALRetained fires, and ends
    interval: 1m
    input_series:
      - {series: 'inorder_status_up', values: 1x200}
      - {series: 'inorder_wal_retained_bytes', values: 1073741824 1073741825 1073741824}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m}
      - {expr: *firing, eval_time: 1m, exp_samples: [{labels: '{alertname="InorderWALRetained"}', value: 1}]}
      - {expr: *firing, eval_time: 2m}

  - name: InorderUnhealthy fires, and ends
    interval: 1m
    input_series:
      - {series: 'inorder_status_up', values: 1x200}
      - {series: 'inorder_problems{code="relay_stalled"}', values: 0 1x15 0}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m}
      - {expr: *firing, eval_time: 16m, exp_samples: [{labels: '{alertname="InorderUnhealthy"}', value: 1}]}
      - {expr: *firing, eval_time: 17m}
