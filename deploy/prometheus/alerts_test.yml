# Run with `promtool test rules alerts_test.yml`. In each test, host `bad` must alert and the others must not.
rule_files:
  - alerts.yml

tests:
  - name: lost samples
    interval: 1m
    input_series:
      - {series: 'profilerd_samples_taken_total{instance="bad"}', values: 0+6000x30}
      - {series: 'profilerd_samples_lost_total{instance="bad",reason="ring-full"}', values: 0+300x30}
      - {series: 'profilerd_samples_taken_total{instance="good"}', values: 0+6000x30}
      - {series: 'profilerd_samples_lost_total{instance="good",reason="ring-full"}', values: 0+6x30}
      - {series: 'profilerd_samples_lost_total{instance="good",reason="excluded"}', values: 0+600x30}
    alert_rule_test:
      - {alertname: ProfilerdLosingSamples, eval_time: 5m}
      - alertname: ProfilerdLosingSamples
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: bad loses 5% of its samples. Lower its frequency, or give it more CPU.

  - name: falling completeness
    interval: 1m
    input_series:
      - {series: 'profilerd_samples_total{instance="bad",outcome="complete"}', values: 0+4800x70}
      - {series: 'profilerd_samples_total{instance="bad",outcome="truncated"}', values: 0+0x29 0+1200x40}
      - {series: 'profilerd_samples_total{instance="good",outcome="inferred"}', values: 0+6000x70}
      - {series: 'profilerd_samples_total{instance="good",outcome="truncated"}', values: 0+60x70}
      - {series: 'profilerd_samples_total{instance="idle",outcome="truncated"}', values: 0+2x70}
    alert_rule_test:
      - {alertname: ProfilerdStacksIncomplete, eval_time: 30m}
      - alertname: ProfilerdStacksIncomplete
        eval_time: 60m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: 20% of stacks on bad are truncated. /api/v1/processes shows whose.

  - name: symbolizer restarts
    interval: 1m
    input_series:
      - {series: 'profilerd_symbolizer_failures_total{instance="bad",reason="died"}', values: 0+1x30}
      - {series: 'profilerd_symbolizer_failures_total{instance="good",reason="died"}', values: 0+0x10 1+0x20}
    alert_rule_test:
      - alertname: ProfilerdSymbolizerRestarting
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: The symbolizer on bad keeps failing. The log names the files; raise symbolizer_memory.

  - name: lasting faults
    interval: 1m
    input_series:
      - {series: 'up{instance="bad",job="profilerd"}', values: 0+0x20}
      - {series: 'up{instance="restarted",job="profilerd"}', values: 1+0x18 0 0}
      - {series: 'profilerd_store_on_disk{instance="bad"}', values: 0+0x20}
      - {series: 'profilerd_store_on_disk{instance="good"}', values: 1+0x20}
      - {series: 'profilerd_kubernetes_watch_up{instance="bad"}', values: 0+0x20}
      - {series: 'profilerd_kubernetes_watch_up{instance="good"}', values: 1+0x20}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 20m
        exp_samples:
          - labels: '{__name__="ALERTS",alertname="ProfilerdDown",alertstate="firing",instance="bad",job="profilerd",severity="warning"}'
            value: 1
          - labels: '{__name__="ALERTS",alertname="ProfilerdHistoryNotOnDisk",alertstate="firing",instance="bad",severity="warning"}'
            value: 1
          - labels: '{__name__="ALERTS",alertname="ProfilerdPodWatchDown",alertstate="firing",instance="bad",severity="warning"}'
            value: 1

  - name: crashes
    interval: 1m
    input_series:
      - {series: 'profilerd_crashes_total{instance="bad",signal="SIGSEGV"}', values: 0+0x4 1+0x25}
      - {series: 'profilerd_crashes_total{instance="bad",signal="SIGBUS"}', values: 0+0x30}
    alert_rule_test:
      - alertname: ProcessCrashed
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: bad, signal: SIGSEGV, severity: info}
            exp_annotations:
              summary: A process on bad died of SIGSEGV. `profilerd crashes` shows its stack.
      - {alertname: ProcessCrashed, eval_time: 30m}

  - name: OOM kills
    interval: 1m
    input_series:
      - {series: 'profilerd_oom_kills_total{instance="bad"}', values: 0+0x4 1+0x25}
      - {series: 'profilerd_oom_kills_total{instance="good"}', values: 0+0x30}
    alert_rule_test:
      - alertname: ProcessOomKilled
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: The OOM killer took a process on bad. `profilerd crashes` shows its memory and the allocation.
      - {alertname: ProcessOomKilled, eval_time: 30m}

  - name: push
    interval: 1m
    input_series:
      - {series: 'profilerd_push_lag_seconds{instance="bad",destination="otlp"}', values: 0+60x30}
      - {series: 'profilerd_push_lag_seconds{instance="good",destination="otlp"}', values: 10+0x30}
      - {series: 'profilerd_push_windows_total{instance="bad",destination="otlp",outcome="refused"}', values: 0+1x30}
      - {series: 'profilerd_push_windows_total{instance="good",destination="otlp",outcome="sent"}', values: 0+6x30}
    alert_rule_test:
      - {alertname: ProfilerdPushBehind, eval_time: 12m}
      - alertname: ProfilerdPushBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: bad, destination: otlp, severity: warning}
            exp_annotations:
              summary: bad is 20m 0s behind with otlp. Its log says why.
      - alertname: ProfilerdPushLosingWindows
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: bad, destination: otlp, outcome: refused, severity: warning}
            exp_annotations:
              summary: "Windows from bad will never reach otlp: refused."
