# A queue's figures cover everything below it. `parent=""` makes one alert for a whole tree; leave it out to have
# one for each queue. The thresholds are a start: set them by what your users were promised.
groups:
  - name: rqprio
    rules:
      - alert: RqPrioUnreachable
        expr: up{job="rqprio"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The dashboard is down or cannot reach Redis, so the other alerts are blind.

      - alert: RqPrioNoWorkers
        expr: >
          rqprio_workers == 0 and rqprio_paused == 0
          and ignoring (state) rqprio_items{state="ready"} > 0
          and rate(rqprio_wait_duration_seconds_count[5m]) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.queue }} has ready items, and nothing takes them."

      - alert: RqPrioItemsWaitLong
        expr: rqprio_oldest_ready_age_seconds{parent=""} > 600 and rqprio_paused == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "An item in {{ $labels.queue }} has been ready for over 10 minutes. `rqprio explain` says why."

      - alert: RqPrioNewDeadLetters
        expr: increase(rqprio_items_failed_total{parent=""}[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Items of {{ $labels.queue }} went to the dead letters."

      - alert: RqPrioLeasesExpiring
        expr: increase(rqprio_leases_expired_total{parent=""}[15m]) > 5
        labels: { severity: warning }
        annotations:
          summary: "Workers of {{ $labels.queue }} die or hang while they hold items."

      - alert: RqPrioAtMax
        expr: >
          rqprio_resource_used / rqprio_resource_max > 0.95
          and ignoring (resource) rqprio_oldest_ready_age_seconds > 60
        for: 15m
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.queue }} is at its max of {{ $labels.resource }}, so more workers would not help."
