# A queue bounds priority and time limits, gives its default limit, and must exist.
config:
  queues:
    research: {max_priority: 5, default_time_limit: 10, max_time_limit: 60}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 1}}
  - {at: 1, type: job.submit, name: eager, resources: {cpu: 1}, duration: 1, queue: research, priority: 6}
  - {at: 1, type: job.submit, name: long, resources: {cpu: 1}, duration: 1, queue: research, time_limit: 61}
  - {at: 1, type: job.submit, name: typo, resources: {cpu: 1}, duration: 1, queue: reserch}
  - {at: 2, type: job.submit, name: plain, resources: {cpu: 1}, duration: 99, queue: research}
  - at: 0
    type: expect
    facts:
      - {type: allocation.stopping, job: plain, reason: timeout}
    never:
      - {type: job.submitted, name: eager}
      - {type: job.submitted, name: long}
      - {type: job.submitted, name: typo}
