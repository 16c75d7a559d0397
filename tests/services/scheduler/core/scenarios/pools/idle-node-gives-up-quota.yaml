# An idle node of one type does not sit on the quota that another type needs.
config:
  pools:
    small: {provider: simulated, capacity: {cpu: 1}, price: 1, boot_time: 30, idle_timeout: 1h}
    wide: {provider: simulated, capacity: {cpu: 8}, price: 2, boot_time: 30}
steps:
  - {at: 0, type: provider.quota, nodes: 1}
  - {at: 1, type: job.submit, name: a, duration: 10}
  - {at: 50, type: job.submit, name: b, resources: {cpu: 8}, duration: 10}
  - at: 50
    type: expect
    within: 31
    facts:
      - {type: node.destroyed, node: small-1}
      - {type: allocation.started, job: b}
    never:
      - {type: job.unlocked}
