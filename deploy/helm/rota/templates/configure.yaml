{{- if .Values.config }}
{{- $this := list . "configure" }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "rota.metadata" $this | nindent 2 }}
data:
  config.yaml: {{ quote .Values.config }}
---
# Not the scheduler's --config: a standby never applies that, and a mistake in it stops the scheduler.
apiVersion: batch/v1
kind: Job
metadata: {{- include "rota.metadata" $this | nindent 2 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {{- include "rota.labels" $this | nindent 8 }}
    spec:
      {{- include "rota.pod" $this | nindent 6 }}
      automountServiceAccountToken: false
      restartPolicy: Never
      containers:
        - name: configure
          {{- include "rota.container" . | nindent 10 }}
          # Status 3 means that the cluster is not up yet.
          command:
            - sh
            - -c
            - until rota config apply /config/config.yaml; do [ $? = 3 ] || exit 1; sleep 5; done
          env:
            - {name: ROTA_CREDENTIALS, value: /keys/key.rota}
          resources: {{ toJson .Values.admin.resources }}
          volumeMounts:
            - {name: key, mountPath: /keys, readOnly: true}
            - {name: config, mountPath: /config, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes: {{- include "rota.volumes" (list . "credentials") | nindent 8 }}
        - {name: config, configMap: {name: {{ include "rota.name" . }}-configure}}
{{- end }}
