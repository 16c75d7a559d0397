# Arvados 18102: at quota, among equals, nobody is unlocked.
config:
  pools:
    p: {provider: simulated, capacity: {cpu: 3}, price: 1, max_nodes: 1, boot_time: 30, idle_timeout: 20}
steps:
  - {at: 0, type: job.submit, name: busy, resources: {cpu: 3}, duration: 50, priority: 333}
  - {at: 1, type: job.submit, name: first, resources: {cpu: 3}, duration: 5, priority: 333}
  - {at: 1, type: job.submit, name: second, resources: {cpu: 3}, duration: 5, priority: 333}
  - at: 0
    type: expect
    facts:
      - {type: job.finished, job: busy, outcome: succeeded}
      - {type: job.finished, job: first, outcome: succeeded}
      - {type: job.finished, job: second, outcome: succeeded}
    never:
      - {type: job.unlocked}
