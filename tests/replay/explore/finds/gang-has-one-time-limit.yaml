# The members start at different times, and all stop when the first one reaches the limit.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 1}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 1}}
  - {at: 1, type: job.submit, name: gang, count: 2, start_delay: 5, duration: 100, time_limit: 30}
  - {at: 5, type: node.pause, node: n2, for: 4}
  - {at: 7, type: node.pause, node: n1, for: 10}
