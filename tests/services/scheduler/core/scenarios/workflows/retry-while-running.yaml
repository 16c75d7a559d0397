# Three tasks run out of time while their array goes on. They are retried as one array, once, and
# bring back the job that waited for one of them. A later retry takes the rest, and `merge`.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 8}}
  - {at: 1, type: job.submit, name: a, array: 0-4%3, duration: 20, time_limit: 10}
  - {at: 2, type: job.submit, name: plot, after: "a[1]", duration: 1}
  - {at: 2, type: job.submit, name: merge, after: a, duration: 1}
  - {at: 15, type: job.retry, name: j1, time_limit: 30}
  - {at: 16, type: job.retry, name: j1, time_limit: 30}
  - {at: 17, type: job.retry, name: j1.2, time_limit: 30}
  - {at: 25, type: job.retry, name: j1, time_limit: 30}
  - at: 0
    type: expect
    facts:
      - {type: array.finished, job: j1, outcome: failed}
      - {type: array.finished, job: j4, outcome: succeeded}
      - {type: job.finished, job: j5, outcome: succeeded}
      - {type: array.finished, job: j6, outcome: succeeded}
      - {type: job.finished, job: j7, outcome: succeeded}
