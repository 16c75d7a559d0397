{{- $name := include "rota.name" . }}
{{- $this := list . "nats" }}
{{- $replicas := int .Values.nats.replicas }}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace (printf "%s-nats" $name) }}
{{- $installed := dig "metadata" "annotations" "rota/servers" $replicas . | int }}
{{- if ne $installed $replicas }}
{{- fail (printf "nats.replicas must stay %d, since the cluster's certificates name its servers" $installed) }}
{{- end }}
{{- end }}
# Gives each server the name that is in the members' credentials.
apiVersion: v1
kind: Service
metadata: {{- include "rota.metadata" $this | nindent 2 }}
spec:
  clusterIP: None
  # Servers must find each other before they can be ready.
  publishNotReadyAddresses: true
  selector: {{- include "rota.selector" $this | nindent 4 }}
  ports:
    - {name: client, port: 4222}
---
apiVersion: v1
kind: Service
metadata: {{- include "rota.metadata" (list . "clients") | nindent 2 }}
spec:
  type: {{ .Values.nats.serviceType }}
  selector: {{- include "rota.selector" $this | nindent 4 }}
  ports:
    - {name: client, port: 4222}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "rota.metadata" $this | nindent 2 }}
data:
  run-nats: {{ .Files.Get "files/run-nats" | quote }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "rota.metadata" $this | nindent 2 }}
  annotations:
    rota/servers: {{ quote $replicas }}
spec:
  replicas: {{ $replicas }}
  serviceName: {{ $name }}-nats
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "rota.selector" $this | nindent 6 }}
  template:
    metadata:
      labels: {{- include "rota.selector" $this | nindent 8 }}
    spec:
      {{- include "rota.pod" $this | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: nats
          image: {{ quote .Values.nats.image }}
          {{- include "rota.confined" . | nindent 10 }}
          # Pods are counted from 0, and servers from 1.
          command:
            - sh
            - -c
            - exec sh /script/run-nats "/cluster/rota/access/nats/`expr ${POD##*-} + 1`.conf"
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          ports:
            - {name: client, containerPort: 4222}
            - {name: routes, containerPort: 6222}
          # The server's own monitor listens only on loopback.
          readinessProbe:
            exec:
              command: [wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz?js-server-only=true"]
            periodSeconds: 10
            timeoutSeconds: 10
          livenessProbe:
            exec:
              command: [wget, -q, -O, /dev/null, "http://127.0.0.1:8222/varz"]
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 10
          resources: {{ toJson .Values.nats.resources }}
          volumeMounts:
            - {name: data, mountPath: /cluster/rota/nats}
            - {name: configuration, mountPath: /cluster/rota/access/nats, readOnly: true}
            - {name: script, mountPath: /script, readOnly: true}
      volumes:
        - {name: script, configMap: {name: {{ $name }}-nats}}
        - name: configuration
          secret:
            secretName: {{ $name }}-keys
            defaultMode: 288 # 0440
            items:
              {{- range list "authority.pem" "server.pem" "server.key" }}
              - {key: {{ . }}, path: {{ . }}}
              {{- end }}
              {{- range until $replicas }}
              - {key: {{ add1 . }}.conf, path: {{ add1 . }}.conf}
              {{- end }}
  volumeClaimTemplates: {{- include "rota.claim" (list . .Values.nats.storage) | nindent 4 }}
{{- if gt $replicas 1 }}
---
{{ include "rota.disruptionBudget" $this }}
{{- end }}
