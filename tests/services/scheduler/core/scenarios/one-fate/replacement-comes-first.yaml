# Placeholders are replaced in the record that brings the preemptor: the members are the victims.
config: {queues: {default: {preempt_lower_priority: true, preempt_after: 0}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 2}}
  - {at: 1, type: job.submit, name: gang, resources: {cpu: 2}, duration: 50, count: 2, start_delay: 5}
  - {at: 6, type: job.submit, name: urgent, resources: {cpu: 2}, duration: 5, priority: 9}
  - at: 0
    type: expect
    facts:
      - {type: allocation.released, reason: replaced}
      - {type: allocation.stopping, job: gang, reason: preempted, for: urgent}
      - {type: job.finished, job: urgent, outcome: succeeded}
      - {type: job.finished, job: gang, outcome: succeeded}
    never:
      - {type: allocation.stopping, reason: preempted, placeholder: true}
