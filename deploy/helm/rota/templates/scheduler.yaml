{{- $name := include "rota.name" . }}
{{- $this := list . "scheduler" }}
{{- $own := .Values.scheduler }}
{{- /* A scheduler without --replicas refuses a log that was kept with them. */}}
{{- $installed := lookup "apps/v1" "StatefulSet" .Release.Namespace (printf "%s-scheduler" $name) }}
{{- $hadFailover := eq (dig "metadata" "annotations" "rota/failover" "" $installed) "true" }}
{{- /* After an uninstall, only a standby's claim is left to tell of that. */}}
{{- $hadStandby := lookup "v1" "PersistentVolumeClaim" .Release.Namespace (printf "data-%s-scheduler-1" $name) | empty | not }}
{{- $failover := or $own.failover $hadFailover $hadStandby (gt (int $own.replicas) 1) (gt (int .Values.nats.replicas) 1) }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "rota.metadata" $this | nindent 2 }}
  annotations:
    rota/failover: {{ quote $failover }}
spec:
  replicas: {{ $own.replicas }}
  serviceName: {{ $name }}-metrics
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "rota.selector" $this | nindent 6 }}
  template:
    metadata: {{- include "rota.workerMetadata" $this | nindent 6 }}
    spec:
      {{- include "rota.pod" $this | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - {{- include "rota.workerContainer" $this | nindent 10 }}
          {{- if $failover }}
          # A new standby has the problem `seat` until the first scheduler has --replicas too, and
          # Kubernetes replaces that one only once the standby is ready.
          readinessProbe:
            exec:
              command:
                - python
                - -c
                - |
                  import http.client, json, sys
                  worker = http.client.HTTPConnection("127.0.0.1", 9640)
                  worker.request("GET", "/healthz")
                  answer = worker.getresponse()
                  sys.exit(answer.status != 200 and list(json.load(answer)["problems"]) != ["seat"])
            periodSeconds: 10
            timeoutSeconds: 10
          {{- else }}
          {{- include "rota.readyIfHealthy" . | nindent 10 }}
          {{- end }}
          env: {{- include "rota.workerEnv" . | nindent 12 }}
            - {name: ROTA_ALLOW_TEST_EVENTS, value: {{ quote .Values.allowTestEvents }}}
            {{- if $failover }}
            - {name: ROTA_REPLICAS, value: {{ quote .Values.nats.replicas }}}
            {{- end }}
            {{- range $own.env }}
            - {{ toJson . }}
            {{- end }}
          resources: {{ toJson $own.resources }}
          volumeMounts: {{- include "rota.workerMounts" . | nindent 12 }}
      volumes: {{- include "rota.volumes" (list . "worker.rota") | nindent 8 }}
  volumeClaimTemplates: {{- include "rota.claim" (list . $own.storage) | nindent 4 }}
{{- if gt (int $own.replicas) 1 }}
---
{{ include "rota.disruptionBudget" $this }}
{{- end }}
