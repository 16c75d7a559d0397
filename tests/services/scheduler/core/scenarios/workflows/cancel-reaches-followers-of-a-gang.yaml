# Cancelling ends an unstarted gang at once, and its array with it. The followers still go too.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 1, type: job.submit, name: a, array: 0-3, count: 2, start_delay: 10}
  - {at: 1, type: job.submit, name: b, array: 0-3, after_each: a, duration: 1}
  - {at: 2, type: job.cancel, name: a}
  - {at: 2, type: expect, facts: {type: array.finished, job: b, outcome: cancelled}, within: 1m}
