# The notice of a cancelled job waits for room, whatever its priority, and then goes first.
config: {queues: {default: {preempt_lower_priority: true, preempt_after: 0}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 1}}
  - {at: 1, type: job.submit, name: work, array: 0-1, duration: 10}
  - {at: 2, type: job.submit, name: urgent, priority: 5, hold: true, notify: tell}
  - {at: 3, type: job.cancel, name: urgent}
  - at: 0
    type: expect
    facts: [{type: job.finished, job: rota-notice}, {type: job.locked, job: "work[1]"}]
    never: allocation.stopping
