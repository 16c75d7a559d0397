# Two tasks run at once. One that is moved up waits for a place too, and the array blocks nobody.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 8}}
  - {at: 1, type: job.submit, name: a, array: 0-4%2, duration: 10}
  - {at: 2, type: job.submit, name: other, duration: 1}
  - {at: 3, type: job.reprioritize, name: "a[4]", priority: 1}
  - at: 0
    type: expect
    facts:
      - {type: job.deferred, job: a, reason: throttle}
      - {type: job.finished, job: other}
      - {type: job.locked, job: "a[4]"}
      - {type: job.locked, job: "a[2]"}
      - {type: array.finished, job: a, outcome: succeeded}
