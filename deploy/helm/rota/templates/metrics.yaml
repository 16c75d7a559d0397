{{- $workers := dict "app.kubernetes.io/instance" .Release.Name "rota/worker" "true" }}
# Its name resolves to every worker, and above all to one that is not healthy.
apiVersion: v1
kind: Service
metadata: {{- include "rota.metadata" (list . "metrics") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{ toJson $workers }}
  ports:
    - {name: metrics, port: 9640}
{{- if .Values.metrics.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "rota.metadata" (list . "metrics") | nindent 2 }}
    {{- with .Values.metrics.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{ toJson $workers }}
  podMetricsEndpoints:
    - port: metrics
{{- end }}
{{- if .Values.metrics.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "rota.metadata" (list . "alerts") | nindent 2 }}
    {{- with .Values.metrics.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.metrics.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "rota.metadata" (list . "dashboard") | nindent 2 }}
    grafana_dashboard: "1"
data:
  rota.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
