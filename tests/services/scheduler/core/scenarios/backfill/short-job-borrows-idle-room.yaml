# A gang waits for a job with no time limit. Its idle room goes to jobs that are short beside its wait.
config: {queues: {a: {}, b: {}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 2}}
  - {at: 0, type: job.submit, name: server, queue: a, duration: 10h}
  - {at: 0, type: job.submit, name: gang, queue: a, count: 2, resources: {cpu: 2}, duration: 60, time_limit: 60}
  - {at: 60, type: job.submit, name: untimed, queue: b, duration: 60}
  - {at: 60, type: job.submit, name: long, queue: b, duration: 60, time_limit: 20h}
  - {at: 60, type: job.submit, name: short, queue: b, duration: 60, time_limit: 60}
  - {at: 60, type: expect, within: 1h, facts: [{type: allocation.started, job: short}]}
  - at: 2h
    type: expect
    facts:
      - {type: job.finished, job: gang, outcome: succeeded}
      - {type: allocation.started, job: untimed}
      - {type: allocation.started, job: long}
