# A head's reservation binds the very first job of another queue that would delay it.
config: {queues: {lab: {}, other: {}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 8}}
  - {at: 0, type: job.submit, name: first, queue: lab, resources: {cpu: 2}, duration: 6h, time_limit: 6h}
  - {at: 1, type: job.submit, name: whole, queue: lab, resources: {cpu: 8}, duration: 10m, time_limit: 10m}
  - {at: 359m, type: job.submit, name: late, queue: other, duration: 48h, time_limit: 48h}
  - {at: 0, type: expect, facts: {type: allocation.started, job: whole}, within: 7h}
