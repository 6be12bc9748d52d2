apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "tracerd.labels" . | nindent 4 }}
data:
  tracerd.toml: | {{- include "tracerd.config" . | nindent 4 }}
