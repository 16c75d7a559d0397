# A node that never boots is destroyed and replaced, at no cost to the job.
config:
  max_start_failures: 1
  pools:
    p: {provider: simulated, capacity: {cpu: 2}, price: 1, max_nodes: 1, boot_time: 30, idle_timeout: 20, boot_timeout: 60}
steps:
  - {at: 0, type: provider.fail, error: never-boots}
  - {at: 1, type: job.submit, name: a, resources: {cpu: 1}, duration: 10}
  - at: 0
    type: expect
    facts:
      - {type: node.abandoned, reason: boot-timeout}
      - {type: node.destroyed, node: p-1}
      - {type: job.finished, job: a, outcome: succeeded}
