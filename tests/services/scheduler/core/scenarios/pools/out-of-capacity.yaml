# A type that is out of capacity gives way to the next cheapest.
config:
  pools:
    p: {provider: simulated, capacity: {cpu: 2}, price: 1, max_nodes: 1, boot_time: 30, idle_timeout: 20}
    dear: {provider: simulated, capacity: {cpu: 8}, price: 5, boot_time: 30}
steps:
  - {at: 0, type: provider.fail, error: capacity, pool: p}
  - {at: 1, type: job.submit, name: a, resources: {cpu: 1}, duration: 10}
  - at: 0
    type: expect
    facts:
      - {type: allocation.made, job: a, node: dear-1}
      - {type: job.finished, job: a, outcome: succeeded}
    never:
      - {type: job.unlocked, spends: start}
