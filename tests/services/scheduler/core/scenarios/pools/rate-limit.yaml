# A rate limit delays the request, and the job stays locked.
config:
  pools:
    p: {provider: simulated, capacity: {cpu: 2}, price: 1, max_nodes: 1, boot_time: 30, idle_timeout: 20}
steps:
  - {at: 0, type: provider.fail, error: rate-limit, retry_after: 15}
  - {at: 1, type: job.submit, name: a, resources: {cpu: 1}, duration: 10}
  - at: 0
    type: expect
    facts:
      - {type: pool.blocked}
      - {type: pool.unblocked}
      - {type: job.finished, job: a, outcome: succeeded}
    never:
      - {type: job.unlocked}
