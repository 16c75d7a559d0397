# Each time, the older node's lifetime ends before the gang has prepared. The pool is not paid for ever.
config:
  max_start_failures: 2
  pools: {p: {provider: simulated, capacity: {cpu: 1}, max_nodes: 2, boot_time: 5, idle_timeout: 20, lifetime: 40}}
steps:
  - {at: 0, type: job.submit, name: early, duration: 20}
  - {at: 24, type: job.submit, name: gang, count: 2, start_delay: 25, duration: 1}
  - at: 0
    type: expect
    facts:
      - {type: job.unlocked, job: gang, reason: node-removed, spends: start}
      - {type: job.finished, job: gang, outcome: failed}
