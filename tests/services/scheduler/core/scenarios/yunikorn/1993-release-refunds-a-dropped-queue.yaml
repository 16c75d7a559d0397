# A release refunds its queue, even one dropped meanwhile.
config:
  queues:
    q: {max: {cpu: 2}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 4}}
  - {at: 0, type: job.submit, name: a, resources: {cpu: 2}, duration: 10, queue: q}
  - {at: 5, type: config.set, config: {}}
  - {at: 20, type: config.set, config: {queues: {q: {max: {cpu: 2}}}}}
  - {at: 21, type: job.submit, name: b, resources: {cpu: 2}, duration: 1, queue: q}
  - at: 0
    type: expect
    facts:
      - {type: job.finished, job: b, outcome: succeeded}
