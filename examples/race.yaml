# A job ends at the very instant that a more urgent one comes to take its place.
config: {queues: {default: {preempt_lower_priority: true, preempt_after: 0}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 8}}
  - {at: 0, type: job.submit, name: routine, resources: {cpu: 8}, duration: 1}
  - {at: 1, type: job.submit, name: urgent, resources: {cpu: 8}, duration: 0.5, priority: 5}
  - {type: expect, facts: {type: job.finished, job: urgent, outcome: succeeded}}
