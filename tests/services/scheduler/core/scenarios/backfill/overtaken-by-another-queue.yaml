# A queue with the lower share goes first, but not for ever ahead of another's large job.
config:
  queues:
    big: {}
    small: {}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 6}}
  - {at: 0, type: job.submit, name: anchor, resources: {cpu: 3}, duration: 5000, queue: big}
  - {at: 0, type: job.submit, name: one, resources: {cpu: 1}, duration: 100, queue: small}
  - {at: 1, type: job.submit, name: large, resources: {cpu: 3}, duration: 10, queue: big}
  - {at: 50, type: job.submit, name: stream, resources: {cpu: 1}, duration: 200, queue: small, array: 1-7}
  - {at: 50, type: job.submit, name: offset, resources: {cpu: 1}, duration: 130, queue: small, priority: 1}
  - at: 0
    type: expect
    facts:
      - {type: allocation.started, job: large}
      - {type: allocation.started, job: "stream[7]"}
