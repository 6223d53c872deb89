# Example rules for the metrics of `pagemill status --prometheus`. See docs/monitoring.md.
# The times suit a nightly job whose metrics are written every minute.
groups:
  - name: pagemill
    rules:
      - alert: PagemillMetricsStale
        expr: time() - pagemill_status_timestamp_seconds > 600
        labels: {severity: critical}
        annotations:
          summary: "The metrics of {{ $labels.name }} are old. Its ledger may be down."

      - alert: PagemillMetricsMissing
        expr: absent(pagemill_status_timestamp_seconds)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No pagemill job is reporting metrics.

      - alert: PagemillJobUnhealthy
        expr: pagemill_health{level="unhealthy"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.name }} is unhealthy. `pagemill status` says why."

      - alert: PagemillNoRecentSuccess
        expr: >-
          time() - (pagemill_last_success_timestamp_seconds > 0) > 2 * 86400
          and pagemill_schedule_paused == 0
          and pagemill_running == 0
        labels: {severity: warning}
        annotations:
          summary: "No run of {{ $labels.name }} has succeeded for two days."

      - alert: PagemillRunStalled
        expr: pagemill_running == 1 and pagemill_backlog_units > 0 and pagemill_units_per_second == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} is running, and has finished nothing for 30 minutes."

      - alert: PagemillAttemptsFailing
        expr: >-
          sum without (outcome) (increase(pagemill_attempts_total{outcome=~"error|crash"}[30m])) > 20
          and sum without (outcome) (increase(pagemill_attempts_total{outcome=~"error|crash"}[30m]))
          > 0.2 * sum without (outcome) (increase(pagemill_attempts_total[30m]))
        labels: {severity: warning}
        annotations:
          summary: "Over a fifth of the attempts of {{ $labels.name }} are failing."

      - alert: PagemillFailuresWaiting
        expr: sum without (cause) (pagemill_failures) > 0
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.name }} has failures to retry or dismiss."

      - alert: PagemillBacklogGrowing
        # Each day's lowest point, since new files raise the backlog for a while every night.
        expr: >-
          min_over_time(pagemill_backlog_units[1d])
          > min_over_time(pagemill_backlog_units[1d] offset 1d)
          and min_over_time(pagemill_backlog_units[1d] offset 1d)
          > min_over_time(pagemill_backlog_units[1d] offset 2d)
        labels: {severity: warning}
        annotations:
          summary: "The backlog of {{ $labels.name }} has grown for two days."
