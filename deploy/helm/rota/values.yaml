# docs/how-to/helm.md explains the chart.

# Rota's image, which you build from deploy/Dockerfile and push where your nodes can pull it.
image:
  repository: rota
  tag: latest
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The text of a configuration file, which is applied after each install and upgrade, as in
# `--set-file config=cluster.yaml`. If it is empty, the cluster keeps the configuration that it has.
config: ""

# Whether to accept the fake nodes and jobs that `rota publish` sends.
allowTestEvents: false

# The class of all three kinds of volume. Empty means the cluster's default class.
storageClass: ""

# Where Rota's own pods run. These do not apply to jobs.
nodeSelector: {}
tolerations: []
priorityClassName: ""

nats:
  # It needs sh, md5sum and wget beside nats-server.
  image: nats:2.15.1-alpine
  # 1, 3 or 5. The certificates name the servers, so an upgrade cannot change this.
  replicas: 1
  storage: 4Gi
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  # For people and nodes outside Kubernetes: NodePort or LoadBalancer.
  serviceType: ClusterIP

scheduler:
  # One leads, and the others stand by. Each has a volume with the whole log.
  replicas: 1
  # Whether the schedulers run with --replicas. That is turned on by more than one scheduler or NATS
  # server, and then stays on. Set it yourself if you go back to one and deploy with `helm template`.
  failover: false
  storage: 10Gi
  resources:
    requests: {cpu: 250m, memory: 256Mi}
  # More variables, as in a pod. `rota scheduler --help` names them.
  env: []

queueWatcher:
  replicas: 1
  resources:
    requests: {cpu: 50m, memory: 128Mi}
  env: []

# One node-manager serves all the nodes, so it has no replicas.
nodeManager:
  enabled: true
  # The labels of the Kubernetes nodes on which jobs may run. Empty means every node.
  selector: ""
  # The namespace of the jobs' pods, which must exist. Empty means the release's own.
  namespace: ""
  # A pod with the volumes and other settings that every job's pod gets.
  podTemplate: {}
  # The volume holds the jobs' output, of which it keeps this much for each attempt.
  storage: 10Gi
  maxOutput: 100Mi
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  env: []

# The pod that makes the keys, and in which you run commands.
admin:
  # The name of the first admin. It is read only when the keys are made.
  name: admin
  resources:
    requests: {cpu: 10m, memory: 128Mi}

metrics:
  # Every worker's pod has the prometheus.io/scrape annotations. These add the Prometheus Operator's
  # objects, and a ConfigMap that Grafana's sidecar loads.
  podMonitor: false
  alerts: false
  dashboard: false
  # The labels by which your Prometheus selects the first two.
  labels: {}
