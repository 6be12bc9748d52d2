{{- define "tracerd.labels" -}}
app.kubernetes.io/name: tracerd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "tracerd.listener" -}}
listen = {{ toJson . }}
cert = "/etc/tracerd-tls/tls.crt"
key = "/etc/tracerd-tls/tls.key"
ca = "/etc/tracerd-tls/ca.crt"
{{- end }}

{{- define "tracerd.config" -}}
containers_root = "/proc/1/root"
{{ .Values.config }}
[http]
{{ include "tracerd.listener" (printf "%s:%v" .Values.listenAddress .Values.metrics.port) }}

[remote]
{{ include "tracerd.listener" (printf "%s:%v" .Values.listenAddress .Values.port) }}
{{- range .Values.identities }}

[[remote.identities]]
{{- range $key, $value := . }}
{{ $key }} = {{ toJson $value }}
{{- end }}
{{- end }}
{{ end }}
