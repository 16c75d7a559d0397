# A task starts when its counterpart succeeds, and goes with it down the chain when it does not.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 8}}
  - {at: 1, type: job.submit, name: a, array: 0-999%3}
  - {at: 1, type: job.submit, name: b, array: 0-999, after_each: a, duration: 1}
  - {at: 1, type: job.submit, name: c, array: 0-999:2, after_each: b, duration: 1}
  - {at: 5, type: job.exit, name: "a[2]"}
  - {at: 9, type: job.exit, name: "a[0]", exit_code: 1}
  - {at: 12, type: job.cancel, name: a}
  - at: 0
    type: expect
    facts:
      - {type: job.finished, job: "c[2]", outcome: succeeded}
      - {type: array.trimmed, job: c, cause: b}
      - {type: array.finished, job: c, outcome: cancelled}
