# A gang with one member prepared times out once, and spends one start.
config: {start_timeout: 8, max_start_failures: 2}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 2}}
  - {at: 1, type: job.submit, name: gang, resources: {cpu: 2}, duration: 10, count: 2, start_delay: 5}
  - {at: 2, type: node.lose, node: n2}
  - {at: 9.5, type: node.return, node: n2}
  - at: 0
    type: expect
    facts:
      - {type: allocation.prepared}
      - {type: job.unlocked, job: gang, reason: timeout}
      - {type: job.finished, job: gang, outcome: succeeded}
