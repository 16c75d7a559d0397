# A job is evicted before it has started and again as it runs, and spends no retry.
steps:
  - {at: 0, type: node.join, node: n, capacity: {cpu: 2}}
  - {at: 1, type: job.submit, name: a, duration: 20, start_delay: 2}
  - {at: 2, type: job.evict, name: a}
  - {at: 15, type: job.evict, name: a}
  - {at: 0, type: expect, facts: [{type: job.unlocked, reason: evicted}, {type: job.unlocked, reason: evicted}, {type: job.finished, outcome: succeeded}]}
