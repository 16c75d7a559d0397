# At max_nodes a locked job makes way for a higher priority, and spends nothing.
config:
  pools:
    p: {provider: simulated, capacity: {cpu: 2}, price: 1, max_nodes: 1, boot_time: 30, idle_timeout: 20}
steps:
  - {at: 0, type: job.submit, name: low, resources: {cpu: 2}, duration: 10}
  - {at: 1, type: job.submit, name: high, resources: {cpu: 2}, duration: 10, priority: 1}
  - at: 0
    type: expect
    facts:
      - {type: job.unlocked, job: low, reason: displaced, for: high}
      - {type: job.finished, job: high, outcome: succeeded}
      - {type: job.finished, job: low, outcome: succeeded}
