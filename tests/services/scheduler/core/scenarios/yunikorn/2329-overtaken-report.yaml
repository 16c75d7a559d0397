# Word of an exit overtakes word of the start, and the facts keep their order.
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 1}}
  - {at: 1, type: message.delay, message: report, by: 5}
  - {at: 2, type: job.submit, name: a, resources: {cpu: 1}, duration: 0.2}
  - at: 0
    type: expect
    facts:
      - {type: allocation.started, job: a}
      - {type: allocation.released}
      - {type: job.finished, job: a, outcome: succeeded}
