# A preemptor that was kept off a reserved node does not take it while its victim stops.
config: {queues: {a: {}, b: {preempt_lower_priority: true, preempt_after: 0}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 4}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 3}}
  - {at: 1, type: job.submit, name: low, queue: b, resources: {cpu: 3}, duration: 100, stop_delay: 8}
  - {at: 2, type: job.submit, name: half, queue: a, resources: {cpu: 2}, duration: 50}
  - {at: 3, type: job.submit, name: head, queue: a, resources: {cpu: 4}, duration: 10}
  - {at: 4, type: job.submit, name: high, queue: b, resources: {cpu: 2}, duration: 500, priority: 5}
  - {at: 5, type: job.submit, name: unrelated, queue: a, resources: {cpu: 4}, duration: 1}
  - at: 0
    type: expect
    facts:
      - {type: allocation.made, job: high, node: n2}
      - {type: allocation.made, job: head, node: n1}
