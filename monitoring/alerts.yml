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
