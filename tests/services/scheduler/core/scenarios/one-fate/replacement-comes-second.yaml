# YUNIKORN-3190, YUNIKORN-2141: word that a placeholder is prepared comes after it was preempted,
# and replaces nothing.
config: {queues: {default: {preempt_lower_priority: true, preempt_after: 0}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 2}}
  - {at: 1, type: job.submit, name: gang, resources: {cpu: 2}, duration: 50, count: 2, start_delay: 5}
  - {at: 5, type: message.delay, message: report, times: 2, by: 0.5}
  - {at: 6.2, type: job.submit, name: urgent, resources: {cpu: 2}, duration: 5, priority: 9}
  - at: 0
    type: expect
    facts:
      - {type: allocation.stopping, job: gang, reason: preempted, for: urgent}
      - {type: input.refused}
      - {type: job.finished, job: urgent, outcome: succeeded}
      - {type: job.finished, job: gang, outcome: succeeded}
  - at: 0
    type: expect
    within: 11
    never:
      - {type: allocation.stopping, reason: replaced}
