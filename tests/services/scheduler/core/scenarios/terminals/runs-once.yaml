# A job with a terminal that is preempted, or whose node is removed, is not queued again.
config: {queues: {default: {preempt_lower_priority: true, preempt_after: 0}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 1}}
  - {at: 1, type: job.submit, name: first, terminal: true}
  - {at: 2, type: job.submit, name: urgent, priority: 5, duration: 5}
  - {at: 10, type: job.submit, name: second, terminal: true}
  - {at: 20, type: node.remove, node: n1}
  - at: 0
    type: expect
    facts:
      - {type: job.finished, job: first, outcome: cancelled, reason: preempted}
      - {type: job.finished, job: urgent, outcome: succeeded}
      - {type: job.finished, job: second, outcome: cancelled}
