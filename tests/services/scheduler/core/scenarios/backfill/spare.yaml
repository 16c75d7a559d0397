# A job of any length may take what the head will not need.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 4}}
  - {at: 0, type: job.submit, name: running, resources: {cpu: 2}, duration: 100, time_limit: 100}
  - {at: 1, type: job.submit, name: head, resources: {cpu: 3}, duration: 10}
  - {at: 2, type: job.submit, name: spare, resources: {cpu: 1}, duration: 500}
  - {at: 3, type: job.submit, name: one-too-many, resources: {cpu: 1}, duration: 500}
  - at: 0
    type: expect
    facts:
      - {type: allocation.started, job: spare}
      - {type: allocation.started, job: head}
      - {type: allocation.started, job: one-too-many}
