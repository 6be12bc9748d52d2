{{- if .Values.metrics.podMonitor.enabled }}
{{- $monitor := .Values.metrics.podMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "tracerd.labels" . | nindent 4 }}
    {{- with $monitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "tracerd.labels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      scheme: https
      # Or the daemon's own pod would replace each series' pod, namespace and container.
      honorLabels: true
      tlsConfig:
        serverName: {{ $monitor.serverName | quote }}
        ca: {secret: {name: {{ $monitor.tlsSecret | quote }}, key: ca.crt}}
        cert: {secret: {name: {{ $monitor.tlsSecret | quote }}, key: tls.crt}}
        keySecret: {name: {{ $monitor.tlsSecret | quote }}, key: tls.key}
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
        - {targetLabel: job, replacement: tracerd}
        - {action: labeldrop, regex: pod|namespace|container}
{{- end }}
