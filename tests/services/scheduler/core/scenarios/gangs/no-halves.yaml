# Two gangs that each need the whole cluster never hold a half.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 2}}
  - {at: 0, type: job.submit, name: blocker, resources: {cpu: 2}, duration: 10}
  - {at: 1, type: job.submit, name: gang, resources: {cpu: 2}, duration: 10, count: 2, start_delay: 5}
  - {at: 1, type: job.submit, name: other, resources: {cpu: 2}, duration: 10, count: 2}
  - at: 0
    type: expect
    facts:
      - {type: job.finished, job: blocker, outcome: succeeded}
      - {type: allocation.made, job: gang}
      - {type: job.finished, job: gang, outcome: succeeded}
      - {type: allocation.made, job: other}
      - {type: job.finished, job: other, outcome: succeeded}
