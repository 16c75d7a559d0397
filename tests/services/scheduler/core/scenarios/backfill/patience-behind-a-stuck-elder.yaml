# An older job that waits for another node does not use up its queue's `patience`.
config: {patience: 100}
steps:
  - {at: 0, type: node.join, node: c, capacity: {cpu: 4}}
  - {at: 0, type: node.join, node: g, capacity: {cpu: 1, gpu: 1}}
  - {at: 0, type: job.submit, name: long, resources: {gpu: 1}, duration: 900, time_limit: 900}
  - {at: 1, type: job.submit, name: elder, resources: {gpu: 1}, duration: 10, time_limit: 10}
  - {at: 1, type: job.submit, name: wide, resources: {cpu: 4}, duration: 10, time_limit: 10}
  - {at: 1, type: job.submit, name: high, array: 0-6, priority: 5, resources: {cpu: 4}, duration: 40, time_limit: 40}
  - at: 2
    type: expect
    facts:
      - {type: job.finished, job: "high[2]"}
      - {type: job.finished, job: wide, outcome: succeeded}
      - {type: allocation.started, job: "high[3]"}
