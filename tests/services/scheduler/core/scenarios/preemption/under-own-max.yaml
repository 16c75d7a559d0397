# At its queue's max, a high priority takes a victim even where nodes are free.
config:
  queues:
    q: {max: {cpu: 2}, preempt_lower_priority: true, preempt_after: 0}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 8}}
  - {at: 0, type: job.submit, name: low, resources: {cpu: 1}, duration: 100, queue: q, array: 1-2, stop_delay: 1}
  - {at: 1, type: job.submit, name: high, resources: {cpu: 1}, duration: 5, queue: q, priority: 1}
  - at: 0
    type: expect
    facts:
      - {type: allocation.stopping, job: "low[2]", reason: preempted, for: high}
      - {type: allocation.started, job: high}
    never:
      - {type: allocation.stopping, job: "low[1]", reason: preempted}
