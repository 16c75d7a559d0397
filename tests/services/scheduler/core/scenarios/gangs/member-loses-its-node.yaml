# A running member goes with its node; the rest stop, and no retry is spent.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 2}}
  - {at: 1, type: job.submit, name: gang, resources: {cpu: 2}, duration: 100, count: 2, start_delay: 5, stop_delay: 1}
  - {at: 10, type: node.remove, node: n2}
  - {at: 20, type: node.join, node: n3, capacity: {cpu: 2}}
  - at: 0
    type: expect
    facts:
      - {type: job.unlocked, job: gang, reason: node-removed}
      - {type: job.finished, job: gang, outcome: succeeded}
