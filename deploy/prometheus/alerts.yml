groups:
  - name: profilerd
    rules:
      - alert: ProfilerdDown
        expr: up{job="profilerd"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} does not answer. See its log, and run `profilerd check` there."

      - alert: ProfilerdLosingSamples
        expr: |
          sum without (reason) (rate(profilerd_samples_lost_total{reason!="excluded"}[5m]))
            / rate(profilerd_samples_taken_total[5m]) > 0.01
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} loses {{ $value | humanizePercentage }} of its samples. Lower its frequency, or give it more CPU."

      # The share of a handful of samples means nothing, so an idle host does not alert.
      - alert: ProfilerdStacksIncomplete
        expr: |
          sum without (outcome) (rate(profilerd_samples_total{outcome="truncated"}[15m]))
            / (sum without (outcome) (rate(profilerd_samples_total[15m])) > 1) > 0.05
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of stacks on {{ $labels.instance }} are truncated. /api/v1/processes shows whose."

      # A symbolizer that ends because it is idle is no failure.
      - alert: ProfilerdSymbolizerRestarting
        expr: sum without (reason) (increase(profilerd_symbolizer_failures_total[30m])) > 3
        labels:
          severity: warning
        annotations:
          summary: "The symbolizer on {{ $labels.instance }} keeps failing. The log names the files; raise symbolizer_memory."

      - alert: ProfilerdHistoryNotOnDisk
        expr: profilerd_store_on_disk == 0 or profilerd_off_cpu_store_on_disk == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} keeps history only in memory. Its data directory is full or read-only."

      - alert: ProfilerdPushBehind
        expr: profilerd_push_lag_seconds > 600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is {{ $value | humanizeDuration }} behind with {{ $labels.destination }}. Its log says why."

      - alert: ProfilerdPushLosingWindows
        expr: increase(profilerd_push_windows_total{outcome=~"refused|expired"}[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "Windows from {{ $labels.instance }} will never reach {{ $labels.destination }}: {{ $labels.outcome }}."

      - alert: ProfilerdPodWatchDown
        expr: profilerd_kubernetes_watch_up == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot watch pods, and knows new ones only by UID."

      - alert: ProcessCrashed
        expr: increase(profilerd_crashes_total[10m]) > 0
        labels:
          severity: info
        annotations:
          summary: "A process on {{ $labels.instance }} died of {{ $labels.signal }}. `profilerd crashes` shows its stack."

      - alert: ProcessOomKilled
        expr: increase(profilerd_oom_kills_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "The OOM killer took a process on {{ $labels.instance }}. `profilerd crashes` shows its memory and the allocation."
