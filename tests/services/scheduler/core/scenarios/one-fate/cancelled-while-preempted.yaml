# A victim that is cancelled keeps its first fate, and does not run again.
config: {queues: {default: {preempt_lower_priority: true, preempt_after: 0}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 1}}
  - {at: 0, type: job.submit, name: victim, resources: {cpu: 1}, duration: 50, stop_delay: 3}
  - {at: 1, type: job.submit, name: urgent, resources: {cpu: 1}, duration: 5, priority: 5}
  - {at: 2, type: job.cancel, name: victim}
  - at: 0
    type: expect
    facts:
      - {type: allocation.released, reason: preempted}
      - {type: job.finished, job: victim, outcome: cancelled}
      - {type: job.finished, job: urgent, outcome: succeeded}
