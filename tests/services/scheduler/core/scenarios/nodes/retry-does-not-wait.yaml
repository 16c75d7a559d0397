# With no room elsewhere, a retry runs where it failed. It neither waits, preempts nor buys a node.
config:
  queues: {default: {preempt_lower_priority: true, preempt_after: 0}}
  pools: {p: {provider: simulated, capacity: {cpu: 1}}}
steps:
  - {at: 0, type: node.join, node: busy, capacity: {cpu: 1}}
  - {at: 0, type: job.submit, name: other, duration: 1h}
  - {at: 1, type: node.join, node: sick, capacity: {cpu: 1}}
  - {at: 1, type: job.submit, name: work, priority: 1, retries: 1, backoff: 0, duration: 10}
  - {at: 2, type: job.exit, name: work, exit_code: 1}
  - {at: 0, type: expect, within: 13, facts: {type: job.finished, job: work, outcome: succeeded}}
  - {at: 0, type: expect, never: [{type: node.requested}, {type: allocation.stopping}]}
