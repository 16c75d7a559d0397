# One victim will do on either node, so the lower priority goes, wherever the very lowest runs.
config: {queues: {default: {preempt_lower_priority: true, preempt_after: 0}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 4}}
  - {at: 0, type: job.submit, name: tiny, duration: 100}
  - {at: 0, type: job.submit, name: dear, priority: 4, resources: {cpu: 3}, duration: 100}
  - {at: 1, type: node.join, node: n2, capacity: {cpu: 3}}
  - {at: 1, type: job.submit, name: cheap, priority: 1, resources: {cpu: 3}, duration: 100}
  - {at: 2, type: job.submit, name: high, priority: 5, resources: {cpu: 3}, duration: 10}
  - at: 0
    type: expect
    facts:
      - {type: allocation.stopping, job: cheap, for: high}
    never:
      - {type: allocation.stopping, job: dear}
