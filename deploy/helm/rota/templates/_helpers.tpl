{{/* Where a template takes a list, that is the root context and a component's name. */}}

{{/* The start of every object's name. It leaves room in a StatefulSet's 52 characters. */}}
{{- define "rota.name" -}}
{{- ternary .Release.Name (printf "%s-rota" .Release.Name) (contains "rota" .Release.Name) | trunc 38 | trimSuffix "-" -}}
{{- end }}

{{- define "rota.selector" -}}
app.kubernetes.io/name: rota
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "rota.labels" -}}
{{ include "rota.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "rota.metadata" -}}
name: {{ include "rota.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "rota.labels" . | nindent 2 }}
{{- end }}

{{/* What every pod's spec has. It meets the "restricted" Pod Security Standard. */}}
{{- define "rota.pod" -}}
{{- $values := (first .).Values -}}
# A Service's variables, such as ROTA_NATS_PORT, could pass for Rota's own.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "rota.selector" . | nindent 8 }}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
{{- with get $values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "rota.confined" -}}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "rota.container" -}}
{{- $tag := .Values.image.tag -}}
image: "{{ .Values.image.repository }}:{{ kindIs "string" $tag | ternary $tag (int64 $tag) }}"
{{ include "rota.confined" . }}
{{- end }}

{{- define "rota.workerMetadata" -}}
labels: {{- include "rota.labels" . | nindent 2 }}
  rota/worker: "true"
annotations:
  prometheus.io/scrape: "true"
  prometheus.io/port: "9640"
{{- end }}

{{- define "rota.workerContainer" -}}
name: {{ last . }}
args: [{{ last . }}]
{{ include "rota.container" (first .) }}
ports:
  - {name: metrics, containerPort: 9640}
startupProbe:
  tcpSocket: {port: metrics}
  periodSeconds: 2
  failureThreshold: 300
# /healthz fails while NATS is away, which a restart would not cure. Only a stuck worker fails this.
livenessProbe:
  httpGet: {path: /metrics, port: metrics}
  periodSeconds: 30
  timeoutSeconds: 10
  failureThreshold: 10
{{- end }}

{{- define "rota.readyIfHealthy" -}}
readinessProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}

{{/* The folder is below the volume's top, which Kubernetes makes writable for a group or for all. */}}
{{- define "rota.workerEnv" -}}
- {name: ROTA_DIR, value: /data/rota}
- {name: ROTA_CREDENTIALS, value: /keys/key.rota}
- {name: ROTA_LISTEN, value: "0.0.0.0:9640"}
{{- end }}

{{- define "rota.workerMounts" -}}
- {name: data, mountPath: /data}
- {name: key, mountPath: /keys, readOnly: true}
- {name: tmp, mountPath: /tmp}
{{- end }}

{{/* Takes a key of the Secret in place of a component. A pod waits until the Secret exists. */}}
{{- define "rota.volumes" -}}
- name: key
  secret:
    secretName: {{ include "rota.name" (first .) }}-keys
    defaultMode: 288 # 0440
    items:
      - {key: {{ last . }}, path: key.rota}
- {name: tmp, emptyDir: {}}
{{- end }}

{{/* Takes a size in place of a component. */}}
{{- define "rota.claim" -}}
- metadata: {name: data}
  spec:
    accessModes: [ReadWriteOnce]
    {{- with (first .).Values.storageClass }}
    storageClassName: {{ quote . }}
    {{- end }}
    resources:
      requests: {storage: {{ last . | quote }}}
{{- end }}

{{- define "rota.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "rota.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "rota.selector" . | nindent 6 }}
{{- end }}
