{{- $this := list . "queue-watcher" }}
{{- $own := .Values.queueWatcher }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "rota.metadata" $this | nindent 2 }}
spec:
  replicas: {{ $own.replicas }}
  selector:
    matchLabels: {{- include "rota.selector" $this | nindent 6 }}
  template:
    metadata: {{- include "rota.workerMetadata" $this | nindent 6 }}
    spec:
      {{- include "rota.pod" $this | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - {{- include "rota.workerContainer" $this | nindent 10 }}
          {{- include "rota.readyIfHealthy" . | nindent 10 }}
          env: {{- include "rota.workerEnv" . | nindent 12 }}
            {{- range $own.env }}
            - {{ toJson . }}
            {{- end }}
          resources: {{ toJson $own.resources }}
          volumeMounts: {{- include "rota.workerMounts" . | nindent 12 }}
      volumes: {{- include "rota.volumes" (list . "worker.rota") | nindent 8 }}
        - {name: data, emptyDir: {}}
