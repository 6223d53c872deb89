# For `promtool test rules`. Each case has a job that must alert, and others that must not.
rule_files: [../../infra/prometheus/alerts.yaml]
evaluation_interval: 5m
tests:
  - interval: 1m
    input_series:
      - {series: 'pagemill_status_timestamp_seconds{name="stale"}', values: 0x30}
      - {series: 'pagemill_status_timestamp_seconds{name="fresh"}', values: 0+60x30}
    alert_rule_test:
      - {eval_time: 5m, alertname: PagemillMetricsStale}
      - eval_time: 15m
        alertname: PagemillMetricsStale
        exp_alerts:
          - exp_labels: {name: stale, severity: critical}
            exp_annotations: {summary: The metrics of stale are old. Its ledger may be down.}
      - {eval_time: 30m, alertname: PagemillMetricsMissing}
      - eval_time: 1h
        alertname: PagemillMetricsMissing
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No pagemill job is reporting metrics.}

  - interval: 1m
    input_series:
      - {series: 'pagemill_health{name="sick",level="unhealthy"}', values: 1x20}
      - {series: 'pagemill_health{name="blip",level="unhealthy"}', values: 0x8 1x2 0x10}
      - {series: 'pagemill_health{name="blip",level="healthy"}', values: 1x8 0x2 1x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: PagemillJobUnhealthy
        exp_alerts:
          - exp_labels: {name: sick, level: unhealthy, severity: critical}
            exp_annotations: {summary: sick is unhealthy. `pagemill status` says why.}

  - interval: 5m
    input_series:
      - {series: 'pagemill_last_success_timestamp_seconds{name="late"}', values: 1x600}
      - {series: 'pagemill_schedule_paused{name="late"}', values: 0x600}
      - {series: 'pagemill_running{name="late"}', values: 0x600}
      - {series: 'pagemill_last_success_timestamp_seconds{name="paused"}', values: 1x600}
      - {series: 'pagemill_schedule_paused{name="paused"}', values: 1x600}
      - {series: 'pagemill_running{name="paused"}', values: 0x600}
      - {series: 'pagemill_last_success_timestamp_seconds{name="new"}', values: 0x600}
      - {series: 'pagemill_schedule_paused{name="new"}', values: 0x600}
      - {series: 'pagemill_running{name="new"}', values: 0x600}
      - {series: 'pagemill_failures{name="ignored",cause="loop"}', values: 2x600}
      - {series: 'pagemill_failures{name="mended",cause="loop"}', values: 2x100 stale}
      - {series: 'pagemill_backlog_units{name="behind"}', values: 0+1x900}
      - {series: 'pagemill_backlog_units{name="ahead"}', values: 900-1x900}
    alert_rule_test:
      - {eval_time: 47h, alertname: PagemillNoRecentSuccess}
      - eval_time: 49h
        alertname: PagemillNoRecentSuccess
        exp_alerts:
          - exp_labels: {name: late, severity: warning}
            exp_annotations: {summary: No run of late has succeeded for two days.}
      - eval_time: 25h
        alertname: PagemillFailuresWaiting
        exp_alerts:
          - exp_labels: {name: ignored, severity: info}
            exp_annotations: {summary: ignored has failures to retry or dismiss.}
      - eval_time: 73h
        alertname: PagemillBacklogGrowing
        exp_alerts:
          - exp_labels: {name: behind, severity: warning}
            exp_annotations: {summary: The backlog of behind has grown for two days.}

  - interval: 1m
    input_series:
      - {series: 'pagemill_running{name="stuck"}', values: 1x40}
      - {series: 'pagemill_backlog_units{name="stuck"}', values: 9x40}
      - {series: 'pagemill_units_per_second{name="stuck"}', values: 0x40}
      - {series: 'pagemill_running{name="idle"}', values: 0x40}
      - {series: 'pagemill_backlog_units{name="idle"}', values: 9x40}
      - {series: 'pagemill_units_per_second{name="idle"}', values: 0x40}
      - {series: 'pagemill_attempts_total{name="bad",outcome="error"}', values: 0+5x40}
      - {series: 'pagemill_attempts_total{name="bad",outcome="done"}', values: 0+5x40}
      - {series: 'pagemill_attempts_total{name="large",outcome="error"}', values: 0+5x40}
      - {series: 'pagemill_attempts_total{name="large",outcome="done"}', values: 0+500x40}
      - {series: 'pagemill_attempts_total{name="small",outcome="error"}', values: 0x20 3x20}
    alert_rule_test:
      - eval_time: 35m
        alertname: PagemillRunStalled
        exp_alerts:
          - exp_labels: {name: stuck, severity: warning}
            exp_annotations: {summary: "stuck is running, and has finished nothing for 30 minutes."}
      - eval_time: 35m
        alertname: PagemillAttemptsFailing
        exp_alerts:
          - exp_labels: {name: bad, severity: warning}
            exp_annotations: {summary: Over a fifth of the attempts of bad are failing.}
