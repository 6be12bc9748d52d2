groups:
  - name: tracerd
    rules:
      - alert: TracerdDown
        expr: up{job="tracerd"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "tracerd on {{ $labels.instance }} does not answer"
      - alert: TracerdSessionStopped
        expr: tracerd_session_running == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Session {{ $labels.session }} on {{ $labels.instance }} is paused or has ended"
      - alert: TracerdSessionLosesRows
        expr: rate(tracerd_session_lost_rows_total[5m]) > 0.01 * rate(tracerd_session_rows_total[5m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Session {{ $labels.session }} on {{ $labels.instance }} loses over 1% of its rows"
          description: "Give it a larger buffer, or a narrower filter."
      - alert: TracerdNearALimit
        expr: tracerd_quota_used > 0.9 * tracerd_quota_limit
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "tracerd on {{ $labels.instance }} is near limits.total.{{ $labels.resource }}"
      - alert: TracerdDropsSeries
        expr: tracerd_dropped_series > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "tracerd on {{ $labels.instance }} has more series than http.series allows"
      - alert: TracerdWithholdsSeries
        expr: tracerd_scrape_restricted == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "tracerd on {{ $labels.instance }} gives this Prometheus only a part of its series"
          description: "Name Prometheus in access.metrics, or give it the token of http.token_file."
      - alert: TracerdIsCostly
        expr: rate(process_cpu_seconds_total{job="tracerd"}[5m]) > 0.25
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "tracerd on {{ $labels.instance }} uses over a quarter of a CPU"
          description: "`tracerctl session list` shows what it is running."
  # These need a published session of `usage`, by unit, container and pod.
  - name: workloads
    rules:
      - alert: WorkloadIsThrottled
        expr: rate(tracerd_throttled_seconds_total[5m]) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.container $labels.unit }}{{ with $labels.pod }} in pod {{ $labels.namespace }}/{{ . }}{{ end }} on {{ $labels.instance }} is held back by its CPU limit"
          description: "Raise the limit, or see what it runs with `tracerctl top`."
      - alert: WorkloadStallsOnMemory
        expr: rate(tracerd_memory_stall_seconds_total[5m]) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.container $labels.unit }}{{ with $labels.pod }} in pod {{ $labels.namespace }}/{{ . }}{{ end }} on {{ $labels.instance }} waits for memory over 10% of the time"
          description: "`tracerctl mem` shows what it touches."
      - alert: WorkloadStallsOnIo
        expr: rate(tracerd_io_stall_seconds_total[5m]) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.container $labels.unit }}{{ with $labels.pod }} in pod {{ $labels.namespace }}/{{ . }}{{ end }} on {{ $labels.instance }} waits for I/O over half of the time"
          description: "`tracerctl profile --off-cpu` shows where."
