# Placeholders time out as the preemptor arrives: it takes their room, and nobody is preempted.
config: {start_timeout: 4, max_start_failures: 2, queues: {default: {preempt_lower_priority: true, preempt_after: 0}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 2}}
  - {at: 1, type: job.submit, name: gang, resources: {cpu: 2}, duration: 10, count: 2, start_delay: 5}
  - {at: 5, type: job.submit, name: urgent, resources: {cpu: 2}, duration: 5, priority: 9}
  - at: 0
    type: expect
    facts:
      - {type: allocation.released, reason: timeout}
      - {type: allocation.started, job: urgent}
    never:
      - {type: allocation.stopping, reason: preempted}
