# After `patience`, the oldest job goes before a stream of higher priority. The next waits again.
config: {patience: 100, queues: {default: {preempt_lower_priority: true, preempt_after: 0}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 1}}
  - {at: 0, type: job.submit, name: low, array: 0-1, duration: 10, time_limit: 10}
  - {at: 0, type: job.submit, name: high, array: 0-6, priority: 5, duration: 40, time_limit: 40}
  - at: 0
    type: expect
    facts:
      - {type: job.finished, job: "high[2]"}
      - {type: job.finished, job: "low[0]", outcome: succeeded}
      - {type: job.finished, job: "high[5]"}
      - {type: job.finished, job: "low[1]", outcome: succeeded}
      - {type: allocation.started, job: "high[6]"}
