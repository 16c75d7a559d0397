# Two shares claim the card of one victim. A third, too large for what is left, needs a second.
config: {queues: {default: {preempt_lower_priority: true, preempt_after: 0}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 8, gpu: 3}}
  - {at: 1, type: job.submit, name: low, array: 1-3, resources: {gpu: 1}, duration: 100, stop_delay: 5}
  - {at: 2, type: job.submit, name: high, array: 1-3, resources: {gpu: 0.4}, duration: 10, priority: 5}
  - at: 0
    type: expect
    within: 8
    facts: [{type: allocation.started, job: "high[3]"}]
    never: [{type: allocation.stopping, job: "low[1]"}]
