# Small jobs do not starve a large one of their queue's max.
config:
  queues:
    q: {max: {cpu: 2}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 16}}
  - {at: 0, type: job.submit, name: first, resources: {cpu: 1}, duration: 10, queue: q, time_limit: 10}
  - {at: 1, type: job.submit, name: large, resources: {cpu: 2}, duration: 10, queue: q}
  - {at: 2, type: job.submit, name: small, resources: {cpu: 1}, duration: 30, queue: q}
  - {at: 3, type: job.submit, name: quick, resources: {cpu: 1}, duration: 5, queue: q, time_limit: 5}
  - {at: 4, type: job.submit, name: elsewhere, resources: {cpu: 1}, duration: 50}
  - at: 0
    type: expect
    facts:
      - {type: allocation.started, job: quick}
      - {type: allocation.started, job: elsewhere}
      - {type: allocation.started, job: large}
      - {type: allocation.started, job: small}
