# Another queue's old reservation, on a node of no use to this head, does not cost it its own.
config: {queues: {gpu: {}}}
steps:
  - {at: 0, type: node.join, node: g1, capacity: {cpu: 1, gpu: 1}}
  - {at: 0, type: node.join, node: n1, capacity: {cpu: 4}}
  - {at: 0, type: job.submit, name: train, queue: gpu, array: 1-2, resources: {gpu: 1}, duration: 2000}
  - {at: 1, type: job.submit, name: s0, duration: 10}
  - {at: 300, type: job.submit, name: s1, duration: 250}
  - {at: 400, type: job.submit, name: head, resources: {cpu: 4}, duration: 10}
  - {at: 500, type: job.submit, name: s2, duration: 250}
  - at: 0
    type: expect
    facts:
      - {type: allocation.started, job: head}
      - {type: allocation.started, job: s2}
