# Cancelling a gang that holds placeholders gives its queue's whole max back.
config:
  queues:
    default: {max: {cpu: 4}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 2}}
  - {at: 1, type: job.submit, name: gang, resources: {cpu: 2}, duration: 10, count: 2, start_delay: 5}
  - {at: 2, type: job.cancel, name: gang}
  - {at: 3, type: job.submit, name: next, resources: {cpu: 2}, duration: 5, count: 2}
  - at: 0
    type: expect
    within: 9
    facts:
      - {type: job.finished, job: next, outcome: succeeded}
