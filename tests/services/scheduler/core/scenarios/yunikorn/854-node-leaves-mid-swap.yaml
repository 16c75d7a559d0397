# Every replacement is completed or reversed: a node leaves as its member is ordered to start.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 2}}
  - {at: 1, type: job.submit, name: gang, resources: {cpu: 2}, duration: 10, count: 2, start_delay: 5}
  - {at: 5, type: message.delay, message: order, node: n2, by: 2}
  - {at: 7, type: node.remove, node: n2}
  - {at: 20, type: node.join, node: n3, capacity: {cpu: 2}}
  - at: 0
    type: expect
    facts:
      - {type: allocation.released, reason: replaced}
      - {type: node.removed, node: n2}
      - {type: job.finished, job: gang, outcome: succeeded}
