# Later jobs cannot keep the quota full for ever: the node on which they overtake is drained.
config:
  pools:
    small: {provider: simulated, capacity: {cpu: 1}, price: 1, max_nodes: 2, boot_time: 30}
    wide: {provider: simulated, capacity: {cpu: 8}, price: 2, boot_time: 30}
steps:
  - {at: 0, type: provider.quota, nodes: 1}
  - {at: 1, type: job.submit, name: a, duration: 50}
  - {at: 40, type: job.submit, name: big, resources: {cpu: 8}, duration: 10}
  - {at: 41, type: job.submit, name: later, array: 1-3, duration: 100}
  - at: 0
    type: expect
    facts:
      - {type: node.draining, node: small-1}
      - {type: allocation.started, job: big}
      - {type: allocation.started, job: "later[2]"}
