# The simulated provider stands in for a real one, and errs on request.
config:
  pools:
    big: {provider: local, capacity: {cpu: 4}, max_nodes: 2, boot_time: 30s, idle_timeout: 1m}
steps:
  - {at: 0, type: provider.fail, error: rate-limit, retry_after: 7}
  - {at: 0, type: provider.quota, nodes: 1}
  - {at: 1, type: job.submit, name: a, resources: {cpu: 4}, duration: 10}
  - {at: 1, type: job.submit, name: b, resources: {cpu: 4}, duration: 10}
  - {type: expect, facts: [{type: pool.blocked, reason: rate-limit}, {type: job.finished, job: b}]}
