# A job of higher priority may overtake a reservation, and does not where it can start elsewhere.
config: {queues: {default: {}, other: {}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 4}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 3}}
  - {at: 1, type: job.submit, name: running, node: n1, resources: {cpu: 3}, duration: 10, time_limit: 20}
  - {at: 2, type: job.submit, name: large, resources: {cpu: 4}, duration: 1}
  - {at: 3, type: job.submit, name: urgent, priority: 1, duration: 100, time_limit: 200}
  - {at: 3, type: expect, facts: {type: allocation.made, job: j3, node: n2}, within: 1}
