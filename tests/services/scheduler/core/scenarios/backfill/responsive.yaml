# Small jobs go first, until a large one has waited past the patience.
config: {policy: responsive, patience: 25}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 1}}
  - {at: 0, type: job.submit, name: large, duration: 10, time_limit: 100}
  - {at: 0, type: job.submit, name: small, duration: 10, time_limit: 10, array: 1-4}
  - at: 0
    type: expect
    facts:
      - {type: allocation.started, job: "small[3]"}
      - {type: allocation.started, job: large}
      - {type: allocation.started, job: "small[4]"}
