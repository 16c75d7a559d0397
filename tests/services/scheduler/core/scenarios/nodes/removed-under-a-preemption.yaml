# The node that was being cleared leaves: the plan is made again on another.
config: {queues: {default: {preempt_lower_priority: true, preempt_after: 0}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 2}}
  - {at: 0, type: job.submit, name: low, resources: {cpu: 2}, duration: 100, array: 1-2, stop_delay: 5}
  - {at: 1, type: job.submit, name: urgent, resources: {cpu: 2}, duration: 5, priority: 5}
  - {at: 2, type: node.remove, node: n2}
  - at: 0
    type: expect
    facts:
      - {type: job.unreserved, job: urgent}
      - {type: allocation.stopping, job: "low[1]", reason: preempted, for: urgent}
      - {type: node.removed, node: n2}
      - {type: job.finished, job: urgent, outcome: succeeded}
