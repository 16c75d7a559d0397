# A member that cannot start stops the rest.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 2}}
  - {at: 1, type: job.submit, name: gang, resources: {cpu: 2}, duration: 10, count: 2, start_delay: 5}
  - {at: 2, type: node.fail_starts, node: n2}
  - at: 0
    type: expect
    facts:
      - {type: allocation.released, reason: start-failed}
      - {type: job.unlocked, job: gang, spends: start}
      - {type: job.finished, job: gang, outcome: succeeded}
