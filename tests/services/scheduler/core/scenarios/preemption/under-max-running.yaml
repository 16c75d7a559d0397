# A higher priority displaces a lower one for its place under max_running, and waits until it has gone.
config: {queues: {default: {max_running: 2, preempt_lower_priority: true, preempt_after: 0}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 8}}
  - {at: 0, type: job.submit, name: low, duration: 100, stop_delay: 5}
  - {at: 0, type: job.submit, name: middle, priority: 1, duration: 100}
  - {at: 1, type: job.submit, name: high, priority: 5, duration: 10}
  - at: 0
    type: expect
    facts:
      - {type: allocation.released, job: low, reason: preempted}
      - {type: job.locked, job: high}
    never:
      - {type: allocation.stopping, job: middle}
