# The only victim would leave its queue below its guarantee.
config:
  queues:
    a: {guaranteed: {cpu: 2}, preempt_after: 5}
    b: {guaranteed: {cpu: 2}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 4}}
  - {at: 0, type: job.submit, name: whole, resources: {cpu: 3}, duration: 50, queue: b}
  - {at: 1, type: job.submit, name: owed, resources: {cpu: 2}, duration: 5, queue: a}
  - at: 0
    type: expect
    facts:
      - {type: job.finished, job: whole, outcome: succeeded}
      - {type: job.finished, job: owed, outcome: succeeded}
    never:
      - {type: allocation.stopping, reason: preempted}
