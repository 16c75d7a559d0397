# A reservation moves off a node that leaves.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 2}}
  - {at: 0, type: job.submit, name: a, resources: {cpu: 1}, duration: 50, time_limit: 50, node: n1}
  - {at: 0, type: job.submit, name: b, resources: {cpu: 1}, duration: 80, time_limit: 80, node: n2}
  - {at: 1, type: job.submit, name: large, resources: {cpu: 2}, duration: 5}
  - {at: 2, type: job.submit, name: small, resources: {cpu: 0.5}, duration: 500, array: 1-3}
  - {at: 3, type: node.remove, node: n1}
  - {at: 4, type: job.cancel, name: a}
  - at: 0
    type: expect
    facts:
      - {type: job.reserved, job: large}
      - {type: node.leaving, node: n1}
      - {type: job.reserved, job: large}
      - {type: job.finished, job: large, outcome: succeeded}
