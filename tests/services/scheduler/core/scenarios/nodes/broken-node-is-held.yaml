# A node on which job after job fails to start is held before it eats the queue.
steps:
  - {at: 0, type: node.join, node: bad, capacity: {cpu: 1}}
  - {at: 0, type: node.join, node: good, capacity: {cpu: 1}}
  - {at: 0, type: node.fail_starts, node: bad, times: 99}
  - {at: 1, type: job.submit, name: work, resources: {cpu: 1}, duration: 10, array: 1-5}
  - at: 0
    type: expect
    facts:
      - {type: node.held, node: bad}
      - {type: array.finished, outcome: succeeded}
