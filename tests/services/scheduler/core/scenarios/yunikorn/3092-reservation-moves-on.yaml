# A reservation behind a job that never ends moves on, and never keeps out a higher priority.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 2}}
  - {at: 0, type: job.submit, name: long, resources: {cpu: 1}, duration: 5000, node: n2}
  - {at: 1, type: job.submit, name: endless, resources: {cpu: 1}, node: n1}
  - {at: 2, type: job.submit, name: large, resources: {cpu: 2}, duration: 5}
  - {at: 3, type: job.submit, name: urgent, resources: {cpu: 1}, duration: 5, priority: 1, node: n1}
  - {at: 4, type: job.submit, name: stream, resources: {cpu: 1}, duration: 2000, array: 1-4}
  - at: 0
    type: expect
    within: 9
    facts:
      - {type: job.finished, job: urgent, outcome: succeeded}
  - at: 0
    type: expect
    facts:
      - {type: job.finished, job: large, outcome: succeeded}
