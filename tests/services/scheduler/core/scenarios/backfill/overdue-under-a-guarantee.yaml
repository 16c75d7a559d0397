# A trickle within a guarantee overtakes a job only until that job is overdue.
config: {queues: {svc: {guaranteed: {cpu: 4}}, sim: {}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 8}}
  - {at: 1, type: job.submit, name: whole, queue: sim, resources: {cpu: 8}, duration: 10m, time_limit: 10m}
  - {at: 0, type: expect, facts: {type: job.finished, job: whole, outcome: succeeded}, within: 3h}
  - {at: 0, type: job.submit, name: s0, queue: svc, duration: 90m, time_limit: 90m}
  - {at: 1h, type: job.submit, name: s1, queue: svc, duration: 90m, time_limit: 90m}
  - {at: 2h, type: job.submit, name: s2, queue: svc, duration: 90m, time_limit: 90m}
  - {at: 3h, type: job.submit, name: s3, queue: svc, duration: 90m, time_limit: 90m}
  - {at: 4h, type: job.submit, name: s4, queue: svc, duration: 90m, time_limit: 90m}
