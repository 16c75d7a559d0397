# Siblings share in proportion to their guarantees, also above them.
config:
  queues:
    a: {guaranteed: {cpu: 2}}
    b: {guaranteed: {cpu: 1}}
steps:
  - {at: 0, type: job.submit, name: a, resources: {cpu: 1}, duration: 10, queue: a, array: 1-5}
  - {at: 0, type: job.submit, name: b, resources: {cpu: 1}, duration: 10, queue: b, array: 1-3}
  - {at: 1, type: node.join, node: n1, capacity: {cpu: 6}}
  - at: 0
    type: expect
    within: 5
    facts:
      - {type: allocation.started, job: "a[4]"}
    never:
      - {type: allocation.started, job: "a[5]"}
      - {type: allocation.started, job: "b[3]"}
  - at: 0
    type: expect
    within: 5
    facts:
      - {type: allocation.started, job: "b[2]"}
