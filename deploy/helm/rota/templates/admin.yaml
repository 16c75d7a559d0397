{{- $name := include "rota.name" . }}
{{- $this := list . "admin" }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "rota.metadata" $this | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "rota.metadata" $this | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}-keys], verbs: [get, create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "rota.metadata" $this | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-admin}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-admin, namespace: {{ quote .Release.Namespace }}}
---
# It makes the keys and keeps them in a Secret. As a StatefulSet, it never runs twice at once.
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "rota.metadata" $this | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ $name }}-admin
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "rota.selector" $this | nindent 6 }}
  template:
    metadata:
      labels: {{- include "rota.labels" $this | nindent 8 }}
    spec:
      {{- include "rota.pod" $this | nindent 6 }}
      serviceAccountName: {{ $name }}-admin
      containers:
        - name: admin
          {{- include "rota.container" . | nindent 10 }}
          command: [python, -m, rota_services.access.kubernetes_secret]
          args:
            - /cluster/rota
            - {{ quote .Release.Namespace }}
            - {{ $name }}-keys
            - {{ quote .Values.admin.name }}
            {{- range until (int .Values.nats.replicas) }}
            - {{ $name }}-nats-{{ . }}.{{ $name }}-nats.{{ $.Release.Namespace }}.svc
            {{- end }}
          env:
            - {name: ROTA_DIR, value: /cluster/rota}
            - {name: ROTA_KEY_OUTPUT, value: "-"}
            # A kubelet takes a minute or two to pass on a change of a Secret.
            - {name: ROTA_RELOAD_WAIT, value: "300"}
          readinessProbe:
            exec:
              command: [test, -e, /cluster/rota/saved]
            periodSeconds: 10
            timeoutSeconds: 10
          resources: {{ toJson .Values.admin.resources }}
          volumeMounts:
            - {name: cluster, mountPath: /cluster}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: cluster, emptyDir: {medium: Memory}}
        - {name: tmp, emptyDir: {}}
