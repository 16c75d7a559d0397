{{- if .Values.nodeManager.enabled }}
{{- $name := include "rota.name" . }}
{{- $this := list . "node-manager" }}
{{- $own := .Values.nodeManager }}
{{- $jobs := $own.namespace | default .Release.Namespace }}
{{- /* Releases of one name in two namespaces must not share their roles. */}}
{{- $role := printf "%s-node-manager-%s" $name .Release.Namespace }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "rota.metadata" $this | nindent 2 }}
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $role }}
  {{- if eq $kind "Role" }}
  namespace: {{ quote $jobs }}
  {{- end }}
  labels: {{- include "rota.labels" $this | nindent 4 }}
rules:
  {{- if eq $kind "Role" }}
  - {apiGroups: [""], resources: [pods], verbs: [create, delete, patch]}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  {{- else }}
  # Other people's pods take room on the nodes too.
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $role }}
  {{- if eq $kind "Role" }}
  namespace: {{ quote $jobs }}
  {{- end }}
  labels: {{- include "rota.labels" $this | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-node-manager, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "rota.metadata" $this | nindent 2 }}
data:
  pod.yaml: {{ toYaml $own.podTemplate | quote }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "rota.metadata" $this | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ $name }}-metrics
  # In order, a pod that is not ready would never be replaced by the upgrade that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "rota.selector" $this | nindent 6 }}
  template:
    metadata: {{- include "rota.workerMetadata" $this | nindent 6 }}
        rota/pod-template: {{ toYaml $own.podTemplate | sha256sum | quote }}
    spec:
      {{- include "rota.pod" $this | nindent 6 }}
      serviceAccountName: {{ $name }}-node-manager
      containers:
        - {{- include "rota.workerContainer" $this | nindent 10 }}
          {{- include "rota.readyIfHealthy" . | nindent 10 }}
          env: {{- include "rota.workerEnv" . | nindent 12 }}
            - {name: ROTA_NODE_BACKEND, value: kubernetes}
            - {name: ROTA_NODE_NAMESPACE, value: {{ quote $jobs }}}
            - {name: ROTA_NODE_SELECTOR, value: {{ quote $own.selector }}}
            - {name: ROTA_NODE_MAX_OUTPUT, value: {{ quote $own.maxOutput }}}
            - {name: ROTA_NODE_POD_TEMPLATE, value: /template/pod.yaml}
            {{- range $own.env }}
            - {{ toJson . }}
            {{- end }}
          resources: {{ toJson $own.resources }}
          volumeMounts: {{- include "rota.workerMounts" . | nindent 12 }}
            - {name: template, mountPath: /template, readOnly: true}
      volumes: {{- include "rota.volumes" (list . "fleet.rota") | nindent 8 }}
        - {name: template, configMap: {name: {{ $name }}-node-manager}}
  volumeClaimTemplates: {{- include "rota.claim" (list . $own.storage) | nindent 4 }}
{{- end }}
