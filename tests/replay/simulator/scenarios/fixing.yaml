# A job that fits nowhere is made smaller, fails, and is retried.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 1, type: job.submit, name: a, resources: {cpu: 4}, duration: 10, time_limit: 5}
  - {at: 2, type: job.update, name: a, resources: {cpu: 2}}
  - {at: 20, type: job.retry, name: a, time_limit: 20}
  - {at: 0, type: expect, facts: [{type: job.finished, outcome: failed}, {type: job.finished, outcome: succeeded}]}
