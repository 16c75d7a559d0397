# A pool's node ends with its lifetime, and a job that is longer than that does not buy them for ever.
config:
  max_node_failures: 2
  pools: {p: {provider: simulated, capacity: {cpu: 8}, boot_time: 2m, lifetime: 4h}}
steps:
  - {at: 0, type: job.submit, name: long, duration: 5h}
  - {at: 0, type: expect, within: 9h, facts: {type: job.finished, job: long, outcome: failed}}
  - {at: 0, type: expect, never: {type: node.requested, node: p-3}}
