# A head that its queue's max blocks reserves its node too.
config: {queues: {lab: {max: {cpu: 8}}, other: {}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 8}}
  - {at: 0, type: job.submit, name: first, queue: lab, resources: {cpu: 2}, duration: 1h, time_limit: 1h}
  - {at: 1, type: job.submit, name: whole, queue: lab, resources: {cpu: 8}, duration: 10m, time_limit: 10m}
  - {at: 2, type: job.submit, name: behind, queue: lab, duration: 2h, time_limit: 2h}
  - {at: 50m, type: job.submit, name: late, queue: other, duration: 24h, time_limit: 24h}
  - {at: 0, type: expect, facts: {type: allocation.started, job: whole}, within: 61m}
