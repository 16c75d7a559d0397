# A dropped queue refuses new jobs, and finishes those it has under its last max.
config:
  queues:
    old: {max: {cpu: 1}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 4}}
  - {at: 0, type: job.submit, name: kept, resources: {cpu: 1}, duration: 10, queue: old, array: 1-2}
  - {at: 1, type: config.set, config: {}}
  - {at: 2, type: job.submit, name: late, resources: {cpu: 1}, duration: 1, queue: old}
  - at: 0
    type: expect
    facts:
      - {type: queue.dropped, queue: old}
      - {type: input.refused}
      - {type: job.finished, job: "kept[1]", outcome: succeeded}
      - {type: allocation.started, job: "kept[2]"}
