# One person's sweep does not block another's job.
config:
  queues:
    default: {fair_users: true}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 0, type: job.submit, name: sweep, resources: {cpu: 1}, duration: 10, array: 1-4, user: ann}
  - {at: 1, type: job.submit, name: single, resources: {cpu: 1}, duration: 10, user: bob}
  - at: 0
    type: expect
    facts:
      - {type: allocation.started, job: single}
      - {type: allocation.started, job: "sweep[4]"}
