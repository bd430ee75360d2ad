# Run by: promtool test rules alerts.test.yml
# In each case only the queue named `bad` may raise the alert.
rule_files: [alerts.yml]

tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="rqprio"}', values: 0x20 }
    alert_rule_test:
      - alertname: RqPrioUnreachable
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, job: rqprio }
            exp_annotations:
              summary: The dashboard is down or cannot reach Redis, so the other alerts are blind.

  - interval: 1m
    input_series:
      - { series: 'rqprio_workers{queue="bad"}', values: 0x20 }
      - { series: 'rqprio_paused{queue="bad"}', values: 0x20 }
      - { series: 'rqprio_items{queue="bad",state="ready"}', values: 5x20 }
      - { series: 'rqprio_wait_duration_seconds_count{queue="bad"}', values: 7x20 }
      - { series: 'rqprio_workers{queue="popped"}', values: 0x20 }
      - { series: 'rqprio_paused{queue="popped"}', values: 0x20 }
      - { series: 'rqprio_items{queue="popped",state="ready"}', values: 5x20 }
      - { series: 'rqprio_wait_duration_seconds_count{queue="popped"}', values: 0+9x20 }
    alert_rule_test:
      - alertname: RqPrioNoWorkers
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, queue: bad }
            exp_annotations:
              summary: bad has ready items, and nothing takes them.

  - interval: 1m
    input_series:
      - { series: 'rqprio_oldest_ready_age_seconds{queue="bad"}', values: 0+60x20 }
      - { series: 'rqprio_paused{queue="bad"}', values: 0x20 }
      - { series: 'rqprio_oldest_ready_age_seconds{queue="paused"}', values: 0+60x20 }
      - { series: 'rqprio_paused{queue="paused"}', values: 1x20 }
    alert_rule_test:
      - alertname: RqPrioItemsWaitLong
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, queue: bad }
            exp_annotations:
              summary: An item in bad has been ready for over 10 minutes. `rqprio explain` says why.

  - interval: 1m
    input_series:
      - { series: 'rqprio_items_failed_total{queue="bad"}', values: 3x15 4x5 }
      - { series: 'rqprio_items_failed_total{queue="calm"}', values: 3x20 }
      - { series: 'rqprio_items_failed_total{queue="bad.child",parent="bad"}', values: 3x15 4x5 }
    alert_rule_test:
      - alertname: RqPrioNewDeadLetters
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, queue: bad }
            exp_annotations:
              summary: Items of bad went to the dead letters.

  - interval: 1m
    input_series:
      - { series: 'rqprio_leases_expired_total{queue="bad"}', values: 0+1x20 }
      - { series: 'rqprio_leases_expired_total{queue="calm"}', values: 0x15 1x5 }
    alert_rule_test:
      - alertname: RqPrioLeasesExpiring
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, queue: bad }
            exp_annotations:
              summary: Workers of bad die or hang while they hold items.

  - interval: 1m
    input_series:
      - { series: 'rqprio_resource_used{queue="bad",resource="gpu"}', values: 8x20 }
      - { series: 'rqprio_resource_max{queue="bad",resource="gpu"}', values: 8x20 }
      - { series: 'rqprio_oldest_ready_age_seconds{queue="bad"}', values: 90x20 }
      - { series: 'rqprio_resource_used{queue="brisk",resource="gpu"}', values: 8x20 }
      - { series: 'rqprio_resource_max{queue="brisk",resource="gpu"}', values: 8x20 }
      - { series: 'rqprio_oldest_ready_age_seconds{queue="brisk"}', values: 1x20 }
    alert_rule_test:
      - alertname: RqPrioAtMax
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: info, queue: bad, resource: gpu }
            exp_annotations:
              summary: bad is at its max of gpu, so more workers would not help.
