# A queue reclaims its guarantee. The victim ends in the same record, before it is claimed.
config:
  queues:
    a: {guaranteed: {cpu: 1}, preempt_after: 0}
    b: {}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 0, type: job.submit, name: bystander, resources: {cpu: 1}, duration: 50, queue: b}
  - {at: 1, type: job.submit, name: victim, resources: {cpu: 1}, duration: 50, queue: b}
  - {at: 10, type: job.exit, name: victim}
  - {at: 10, type: job.submit, name: owed, resources: {cpu: 1}, duration: 5, queue: a}
  - at: 0
    type: expect
    facts:
      - {type: job.finished, job: victim, outcome: succeeded}
      - {type: job.finished, job: owed, outcome: succeeded}
    never:
      - {type: allocation.stopping, reason: preempted}
