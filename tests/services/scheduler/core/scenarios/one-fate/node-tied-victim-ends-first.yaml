# A job clears its own node. The victim ends in the same record, before it is claimed.
config:
  queues:
    default: {preempt_after: 0}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 0, type: job.submit, name: bystander, resources: {cpu: 1}, duration: 50}
  - {at: 1, type: job.submit, name: victim, resources: {cpu: 1}, duration: 50}
  - {at: 2, type: node.join, node: n2, capacity: {cpu: 2}}
  - {at: 10, type: job.exit, name: victim}
  - {at: 10, type: job.submit, name: tied, resources: {cpu: 1}, duration: 5, node: n1, priority: 1}
  - at: 0
    type: expect
    facts:
      - {type: job.finished, job: victim, outcome: succeeded}
      - {type: job.finished, job: tied, outcome: succeeded}
    never:
      - {type: allocation.stopping, reason: preempted}
