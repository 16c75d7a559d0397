# A node shrinks under a placeholder, and recovers.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 2}}
  - {at: 1, type: job.submit, name: gang, resources: {cpu: 2}, duration: 10, count: 2, start_delay: 5}
  - {at: 2, type: node.resize, node: n2, capacity: {cpu: 1}}
  - {at: 9, type: node.resize, node: n2, capacity: {cpu: 2}}
  - at: 0
    type: expect
    facts:
      - {type: job.unlocked, job: gang}
      - {type: job.locked, job: gang, token: 2}
      - {type: job.finished, job: gang, outcome: succeeded}
