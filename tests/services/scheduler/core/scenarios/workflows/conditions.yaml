# After a success, what was meant for a failure is skipped. After a failure it runs.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 8}}
  - {at: 1, type: job.submit, name: good, duration: 5}
  - {at: 1, type: job.submit, name: bad, duration: 9, exit_code: 3}
  - {at: 2, type: job.submit, name: needless, after_failed: good, duration: 1}
  - {at: 2, type: job.submit, name: needless-too, after_failed: needless, duration: 1}
  - {at: 2, type: job.submit, name: repair, after_failed: bad, duration: 1}
  - {at: 2, type: job.submit, name: tidy, after_any: [needless, bad], duration: 1}
  - {at: 20, type: job.submit, name: late, after_failed: needless, duration: 1}
  - at: 0
    type: expect
    facts:
      - {type: job.cancelling, job: needless-too, skipped: true}
      - {type: job.finished, job: repair, outcome: succeeded}
      - {type: job.finished, job: tidy, outcome: succeeded}
      - {type: job.cancelling, job: late, skipped: true}
