apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "tracerd.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "tracerd.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tracerd.labels" . | nindent 8 }}
      annotations:
        checksum/config: {{ include "tracerd.config" . | sha256sum | quote }}
        {{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}
        container.apparmor.security.beta.kubernetes.io/tracerd: unconfined
        {{- end }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      hostPID: true
      hostNetwork: {{ .Values.hostNetwork }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: {{ .Values.priorityClassName | quote }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      containers:
        - name: tracerd
          image: {{ printf "%s:%s" .Values.image.repository (toString (.Values.image.tag | default .Chart.AppVersion)) | quote }}
          # A tenant may control what answers at a node's localhost, and so what is pulled from there.
          imagePullPolicy: {{ ternary "Never" .Values.image.pullPolicy (hasPrefix "localhost/" .Values.image.repository) }}
          resources: {{ toJson .Values.resources }}
          ports:
            - name: grpc
              containerPort: {{ .Values.port }}
              {{- if .Values.hostPort }}
              hostPort: {{ .Values.port }}
              {{- end }}
            - name: metrics
              containerPort: {{ .Values.metrics.port }}
          readinessProbe:
            tcpSocket: {port: metrics}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: {{ concat (splitList " " "SYS_ADMIN SYS_PTRACE DAC_READ_SEARCH SYSLOG IPC_LOCK SETUID SETGID KILL") .Values.extraCapabilities | toJson }}
            seccompProfile: {type: RuntimeDefault}
            # The default profiles forbid looking into processes outside the container.
            seLinuxOptions: {type: spc_t}
            {{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
            appArmorProfile: {type: Unconfined}
            {{- end }}
          volumeMounts:
            - {name: config, mountPath: /etc/tracerd, readOnly: true}
            - {name: tls, mountPath: /etc/tracerd-tls, readOnly: true}
            - {name: run, mountPath: /run/tracerd}
            - {name: state, mountPath: /var/lib/tracerd}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.userNames }}
            - {name: passwd, mountPath: /etc/passwd, readOnly: true}
            - {name: group, mountPath: /etc/group, readOnly: true}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ .Release.Name | quote }}}}
        - {name: tls, secret: {secretName: {{ .Values.tlsSecret | quote }}, defaultMode: 256}}
        - {name: run, hostPath: {path: /run/tracerd, type: DirectoryOrCreate}}
        - {name: state, hostPath: {path: {{ .Values.stateDirectory | quote }}, type: DirectoryOrCreate}}
        - {name: tmp, emptyDir: {}}
        {{- if .Values.userNames }}
        - {name: passwd, hostPath: {path: /etc/passwd, type: File}}
        - {name: group, hostPath: {path: /etc/group, type: File}}
        {{- end }}
