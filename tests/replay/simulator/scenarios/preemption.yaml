# A job that has not started yet makes way for a higher priority, and runs afterwards.
config: {queues: {default: {preempt_lower_priority: true, preempt_after: 0}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 8}}
  - {at: 1, type: job.submit, name: a, resources: {cpu: 6}, duration: 60, start_delay: 20, stop_delay: 5}
  - {at: 2, type: job.submit, name: b, resources: {cpu: 8}, duration: 10, priority: 5}
  - {type: expect, facts: [{type: job.finished, job: b}, {type: job.locked, job: a, token: 2}]}
  - {at: 90, type: node.remove, node: n1}
