# A job outlasts a stranger's pod, an eviction, slow calls and a cordon, and spends no retry.
heartbeats: true
steps:
  - {at: 0, type: node.join, node: k, capacity: {cpu: 2}, labels: {rota/pods: Kubernetes}}
  - {at: 1, type: kubernetes.occupy, node: k, capacity: {cpu: 1}, for: 10}
  - {at: 5, type: job.submit, name: a, resources: {cpu: 2}, duration: 60}
  - {at: 20, type: kubernetes.evict, node: k}
  - {at: 30, type: kubernetes.falter, node: k, for: 10, by: 2, failing: 50, seed: 1}
  - {at: 50, type: kubernetes.cordon, node: k, for: 10}
  - {at: 0, type: expect, facts: [{type: job.unlocked, reason: evicted}, {type: job.finished, outcome: succeeded}]}
  - {at: 0, type: expect, never: {type: job.unlocked, spends: retry}}
