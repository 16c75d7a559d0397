# MCAD 415: a job that has not started holds its 6 cores, and 8 cores never look like 14.
config: {queues: {default: {preempt_lower_priority: true, preempt_after: 0}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 8}}
  - {at: 1, type: job.submit, name: low, resources: {cpu: 6}, duration: 10, priority: 1, start_delay: 20}
  - {at: 2, type: job.submit, name: high, resources: {cpu: 12}, duration: 10, priority: 5}
  - {at: 3, type: job.submit, name: equal, resources: {cpu: 3}, duration: 10, priority: 1}
  - at: 0
    type: expect
    facts:
      - {type: job.finished, job: low, outcome: succeeded}
      - {type: allocation.started, job: equal}
    never:
      - {type: allocation.stopping, reason: preempted}
      - {type: job.locked, job: high}
