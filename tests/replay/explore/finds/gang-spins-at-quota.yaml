# A gang gets one node and is refused another. Giving the first back must not end the pause.
config: {pools: {p: {provider: simulated, capacity: {cpu: 1}, max_nodes: 2, idle_timeout: 0}}}
heartbeats: true
steps:
  - {at: 0, type: provider.quota, nodes: 1}
  - {at: 2, type: job.submit, name: a, count: 2, duration: 5}
  - {at: 30, type: provider.quota}
