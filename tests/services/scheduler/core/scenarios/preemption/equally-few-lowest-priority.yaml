# Two victims are needed either way, so the two of the lowest priority go.
config: {queues: {default: {preempt_lower_priority: true, preempt_after: 0}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 7}}
  - {at: 1, type: job.submit, name: important, resources: {cpu: 3}, duration: 100, priority: 5}
  - {at: 2, type: job.submit, name: low1, resources: {cpu: 2}, duration: 100}
  - {at: 3, type: job.submit, name: low2, resources: {cpu: 2}, duration: 100}
  - {at: 4, type: job.submit, name: top, resources: {cpu: 4}, duration: 10, priority: 9}
  - {at: 0, type: expect, never: {type: allocation.stopping, job: important}}
