# When the only GPU comes free, it goes to the user who has had it least.
config: {queues: {default: {fair_users: true}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 4, gpu: 1}}
  - {at: 0, type: job.submit, user: ann, name: sweep, array: 0-3, resources: {gpu: 1}, duration: 1h, time_limit: 1h}
  - {at: 60, type: job.submit, user: bob, name: one, resources: {gpu: 1}, duration: 10m, time_limit: 10m}
  - {at: 0, type: expect, facts: {type: allocation.started, job: one}, within: 3h}
