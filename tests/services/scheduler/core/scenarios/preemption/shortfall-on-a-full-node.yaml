# Cores and GPUs are both lacking. The GPU is the short one, and only `b` has borrowed any.
config: {queues: {a: {guaranteed: {cpu: 8, gpu: 2}}, b: {guaranteed: {cpu: 8, gpu: 2}}, c: {}}}
steps:
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 16, gpu: 4}}
  - {at: 1, type: job.submit, queue: b, name: hog, array: 0-3, resources: {cpu: 2, gpu: 1}, duration: 1h}
  - {at: 2, type: job.submit, queue: c, name: filler, array: 0-3, resources: {cpu: 2}, duration: 1h}
  - {at: 10, type: job.submit, queue: a, name: owed, resources: {cpu: 4, gpu: 1}, duration: 10m}
  - at: 0
    type: expect
    within: 1m
    facts:
      - {type: allocation.stopping, job: "filler[3]", law: guarantee}
      - {type: allocation.stopping, job: "hog[3]", law: shortfall}
      - {type: allocation.started, job: owed}
