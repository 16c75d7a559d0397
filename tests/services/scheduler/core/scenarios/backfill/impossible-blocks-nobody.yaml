# Room is by node, never by totals: two nodes of 2 cannot hold 3, and that job blocks nobody.
config: {policy: fifo}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 2}}
  - {at: 1, type: job.submit, name: wide, resources: {cpu: 3}, duration: 10}
  - {at: 2, type: job.submit, name: fits, resources: {cpu: 2}, duration: 10}
  - at: 0
    type: expect
    facts:
      - {type: job.finished, job: fits, outcome: succeeded}
    never:
      - {type: job.locked, job: wide}
