# A new job that is identical to a waiting victim is not kept from preempting by that victim.
config: {queues: {default: {preempt_lower_priority: true, preempt_after: 0}}}
steps:
  - {at: 0, type: node.join, node: big, capacity: {cpu: 3}}
  - {at: 0, type: job.submit, name: middle, priority: 5, resources: {cpu: 2}, duration: 3h}
  - {at: 1, type: node.join, node: small, capacity: {cpu: 2}}
  - {at: 1, type: job.submit, name: low, resources: {cpu: 2}, duration: 3h}
  - {at: 2, type: job.submit, name: urgent, priority: 9, resources: {cpu: 3}, duration: 3h}
  - {at: 10m, type: job.submit, name: twin, priority: 5, resources: {cpu: 2}, duration: 3h}
  - {at: 0, type: expect, within: 9m, never: {type: allocation.stopping, job: low}}
  - {at: 0, type: expect, within: 11m, facts: {type: allocation.stopping, job: low}}
