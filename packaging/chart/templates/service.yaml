# Each daemon knows only its own node, so this lists them all and balances nothing.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "tracerd.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "tracerd.labels" . | nindent 4 }}
  ports:
    - {name: grpc, port: {{ .Values.port }}}
    - {name: metrics, port: {{ .Values.metrics.port }}}
