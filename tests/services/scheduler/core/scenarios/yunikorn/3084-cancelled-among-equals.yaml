# A job cancelled among exact equals is never scheduled.
steps:
  - {at: 0, type: job.submit, name: a, resources: {cpu: 1}, duration: 1}
  - {at: 0, type: job.submit, name: b, resources: {cpu: 1}, duration: 1}
  - {at: 0, type: job.submit, name: c, resources: {cpu: 1}, duration: 1}
  - {at: 1, type: job.cancel, name: b}
  - {at: 2, type: node.join, node: n1, capacity: {cpu: 1}}
  - at: 0
    type: expect
    facts:
      - {type: job.finished, job: a, outcome: succeeded}
      - {type: job.finished, job: c, outcome: succeeded}
    never:
      - {type: job.locked, job: b}
