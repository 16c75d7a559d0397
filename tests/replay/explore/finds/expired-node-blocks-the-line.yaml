# A gang that only a node past its lifetime could complete must not hold up the jobs behind it.
heartbeats: true
steps:
  - {at: 0, type: node.join, node: n3, capacity: {cpu: 4}, lifetime: 40}
  - {at: 8, type: job.submit, name: w3, resources: {cpu: 4}}
  - {at: 13, type: node.join, node: n1, capacity: {cpu: 4}}
  - {at: 14, type: job.submit, name: w7, resources: {cpu: 2}, count: 3}
  - {at: 15, type: job.submit, name: w8}
  - {at: 76, type: job.cancel, name: w3}
