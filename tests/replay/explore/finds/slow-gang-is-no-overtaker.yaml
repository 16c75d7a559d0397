# A gang prepares slowly, and its members then put off a later job's promised start.
config: {queues: {a: {}, b: {}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 3}}
  - {at: 1, type: job.submit, name: gang, queue: a, count: 2, start_delay: 10, duration: 20, time_limit: 40}
  - {at: 2, type: job.submit, name: large, queue: b, resources: {cpu: 3}, duration: 1}
  - {at: 3, type: job.submit, name: small, queue: b, duration: 1}
