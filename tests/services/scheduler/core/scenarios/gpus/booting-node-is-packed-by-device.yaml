# A booting node with two cards holds two shares of 0.6 and two of 0.4, but not three of 0.6.
config:
  pools: {p: {provider: simulated, capacity: {cpu: 8, gpu: 2}, max_nodes: 3, boot_time: 10}}
steps:
  - {at: 0, type: job.submit, name: large, array: 1-3, resources: {gpu: 0.6}, duration: 100}
  - {at: 1, type: job.submit, name: small, array: 1-5, resources: {gpu: 0.4}, duration: 100}
  - at: 0
    type: expect
    within: 12
    facts: [{type: allocation.started, job: "small[5]"}]
    never: [{type: node.requested, node: p-3}, {type: job.unlocked}]
