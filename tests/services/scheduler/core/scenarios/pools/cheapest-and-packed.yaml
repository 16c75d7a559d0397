# The cheapest type that fits is asked for; booting nodes are packed, and idle ones go.
config:
  pools:
    p: {provider: simulated, capacity: {cpu: 2}, price: 1, max_nodes: 3, boot_time: 30, idle_timeout: 20}
    dear: {provider: simulated, capacity: {cpu: 8}, price: 5, boot_time: 30}
steps:
  - {at: 0, type: job.submit, name: small, resources: {cpu: 1}, duration: 10, array: 1-3}
  - {at: 1, type: job.submit, name: wide, resources: {cpu: 4}, duration: 10}
  - at: 0
    type: expect
    facts:
      - {type: node.requested, node: p-2}
      - {type: node.requested, node: dear-1}
      - {type: node.destroyed, node: p-1}
    never:
      - {type: node.requested, node: p-3}
