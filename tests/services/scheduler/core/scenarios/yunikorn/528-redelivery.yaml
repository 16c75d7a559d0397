# A report that arrives twice changes nothing the second time.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 2}}
  - {at: 0, type: node.join, node: n2, capacity: {cpu: 2}}
  - {at: 1, type: message.repeat, message: report, times: 9, by: 1}
  - {at: 1, type: job.submit, name: gang, resources: {cpu: 2}, duration: 10, count: 2, start_delay: 5}
  - at: 0
    type: expect
    facts:
      - {type: job.finished, job: gang, outcome: succeeded}
    never:
      - {type: job.unlocked}
