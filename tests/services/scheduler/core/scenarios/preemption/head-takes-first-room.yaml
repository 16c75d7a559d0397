# Of two equal preemptors, the first seen takes whichever room clears first.
config: {queues: {default: {preempt_lower_priority: true, preempt_after: 0}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 1}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 1}}
  - {at: 0, type: job.submit, name: quick, resources: {cpu: 1}, duration: 100, stop_delay: 1}
  - {at: 1, type: job.submit, name: slow, resources: {cpu: 1}, duration: 100, stop_delay: 9}
  - {at: 2, type: job.submit, name: first, resources: {cpu: 1}, duration: 20, priority: 5}
  - {at: 2, type: job.submit, name: second, resources: {cpu: 1}, duration: 20, priority: 5}
  - at: 0
    type: expect
    facts:
      - {type: job.finished, job: quick, outcome: succeeded}
  - at: 0
    type: expect
    within: 12
    facts:
      - {type: allocation.started, job: first}
      - {type: allocation.started, job: second}
