# Of two jobs that ask for the same, the one whose user's jobs end early goes first.
config: {policy: responsive}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 1}}
  - {at: 0, type: job.submit, name: bob1, user: bob, duration: 20, time_limit: 1h}
  - {at: 1, type: job.submit, name: ann1, user: ann, duration: 50m, time_limit: 1h}
  - {at: 100, type: job.submit, name: ann2, user: ann, duration: 50m, time_limit: 1h}
  - {at: 200, type: job.submit, name: bob2, user: bob, duration: 20, time_limit: 1h}
  - at: 200
    type: expect
    facts:
      - {type: allocation.started, job: bob2}
      - {type: allocation.started, job: ann2}
