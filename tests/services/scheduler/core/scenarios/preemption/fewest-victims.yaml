# The work lost is the same either way, so one job of 4 goes, not four of 1.
config: {queues: {default: {preempt_lower_priority: true, preempt_after: 0}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 9}}
  - {at: 0, type: job.submit, name: four, resources: {cpu: 4}, duration: 100}
  - {at: 0, type: job.submit, name: ones, resources: {cpu: 1}, duration: 100, array: 1-5}
  - {at: 2, type: job.submit, name: urgent, resources: {cpu: 4}, duration: 10, priority: 5}
  - at: 0
    type: expect
    facts: {type: allocation.stopping, job: four, reason: preempted, for: urgent}
    never: {type: allocation.stopping, job: ones}
