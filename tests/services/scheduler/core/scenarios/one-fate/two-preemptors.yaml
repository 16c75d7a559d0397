# A victim is counted for one preemptor only; the second takes its own.
config: {queues: {default: {preempt_lower_priority: true, preempt_after: 0}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 0, type: job.submit, name: low, resources: {cpu: 1}, duration: 50, array: 1-2, stop_delay: 3}
  - {at: 1, type: job.submit, name: one, resources: {cpu: 1}, duration: 5, priority: 5}
  - {at: 2, type: job.submit, name: two, resources: {cpu: 1}, duration: 5, priority: 6}
  - at: 0
    type: expect
    facts:
      - {type: allocation.stopping, job: "low[2]", reason: preempted, for: one}
      - {type: allocation.stopping, job: "low[1]", reason: preempted, for: two}
      - {type: job.finished, job: two, outcome: succeeded}
      - {type: job.finished, job: one, outcome: succeeded}
