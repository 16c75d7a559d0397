# A small cluster's night, for trying `rota why`, `rota whatif` and `rota log scenario`.
config:
  queues:
    research: {max: {cpu: 12}}
    production: {guaranteed: {cpu: 8}, preempt_after: 5m}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 8}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 8}}
  - {at: 0, type: job.submit, name: train, user: ann, queue: research, resources: {cpu: 8}, duration: 3h, time_limit: 4h}
  - {at: 10m, type: job.submit, name: sweep, user: bob, queue: research, array: 0-3, resources: {cpu: 4}, duration: 40m, stop_delay: 5}
  - {at: 20m, type: job.submit, name: evaluate, user: ann, queue: research, resources: {cpu: 4}, duration: 30m}
  - {at: 1h, type: job.submit, name: billing, user: eve, queue: production, resources: {cpu: 8}, duration: 20m}
  - {at: 1h, type: job.submit, name: invoices, user: eve, queue: production, after: [billing], duration: 5m}
