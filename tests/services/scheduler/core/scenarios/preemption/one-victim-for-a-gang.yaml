# Member by member, the two small jobs would go. One younger victim makes room for both members.
config: {queues: {default: {preempt_lower_priority: true, preempt_after: 0}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 4}}
  - {at: 0, type: job.submit, name: small, array: 1-2, resources: {cpu: 2}, duration: 100}
  - {at: 1, type: node.join, node: n2, capacity: {cpu: 4}}
  - {at: 1, type: job.submit, name: wide, resources: {cpu: 4}, duration: 100}
  - {at: 9, type: job.submit, name: gang, priority: 5, count: 2, resources: {cpu: 2}, duration: 10}
  - at: 0
    type: expect
    facts:
      - {type: allocation.stopping, job: wide, for: gang}
      - {type: allocation.started, job: gang}
    never:
      - {type: allocation.stopping, for: gang, job: small}
