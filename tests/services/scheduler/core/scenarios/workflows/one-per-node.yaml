# One node could hold each whole gang. They preempt on another, and have a pool add more, instead.
config:
  queues: {default: {preempt_lower_priority: true, preempt_after: 0}}
  pools: {p: {provider: simulated, capacity: {cpu: 4}, max_nodes: 2, boot_time: 5, idle_timeout: 0, labels: {made: "yes"}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 4}, labels: {made: "no"}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 1}, labels: {made: "no"}}
  - {at: 1, type: job.submit, name: low, node: n2, duration: 30}
  - {at: 2, type: job.submit, name: pair, count: 2, one_per_node: true, priority: 1, duration: 5, labels: {made: "no"}}
  - {at: 50, type: job.submit, name: four, count: 4, one_per_node: true, duration: 5}
  - {at: 70, type: job.submit, name: five, count: 5, one_per_node: true, duration: 5}
  - at: 0
    type: expect
    facts:
      - {type: allocation.stopping, job: low, for: pair}
      - {type: job.finished, job: pair, outcome: succeeded}
      - {type: job.finished, job: four, outcome: succeeded}
    never: {type: job.locked, job: five}
